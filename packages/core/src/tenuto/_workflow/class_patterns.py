"""`case datetime():` in the sandbox, where that name is a proxy and so no class."""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, ModuleType

from tenuto._sdk.workflows import unproxied

HELPER = "__tenuto_classes__"


class Classes:
    """The classes of one `match` statement. Each is looked up when its case is tried."""

    def __init__(self, **find: Callable[[], object]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> object:
        return unproxied(self._find[name]())


def with_real_classes(module: ModuleType) -> CodeType | None:
    """The module's code, if it has class patterns. It needs `Classes` under the name HELPER."""
    with suppress(OSError, TypeError):  # It has no source.
        if "case " in (source := inspect.getsource(module)):
            rewriter = _Rewriter()
            tree = ast.fix_missing_locations(rewriter.visit(ast.parse(source)))
            if rewriter.has_changed:
                return compile(tree, inspect.getfile(module), "exec", dont_inherit=True)
    return None


class _Rewriter(ast.NodeTransformer):
    has_changed = False

    def visit_Match(self, node: ast.Match) -> list[ast.stmt]:
        self.generic_visit(node)
        name, finders = f"__match_{node.lineno}__", []
        patterns = [part for case in node.cases for part in ast.walk(case.pattern)]
        for index, pattern in enumerate(patterns):
            if isinstance(pattern, ast.MatchClass):
                finders.append(f"c{index}=lambda: {ast.unparse(pattern.cls)}")
                pattern.cls = ast.Attribute(ast.Name(name, ast.Load()), f"c{index}", ast.Load())
        if not finders:
            return [node]
        self.has_changed = True
        [lookup] = ast.parse(f"{name} = {HELPER}({', '.join(finders)})").body
        return [ast.increment_lineno(lookup, node.lineno - 1), node]
