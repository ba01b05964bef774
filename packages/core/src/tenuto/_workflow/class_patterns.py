"""`case datetime():` in the sandbox, where that name is a proxy and so no class."""

import ast
from collections.abc import Callable
from typing import cast

from tenuto._sdk.workflows import unproxied

HELPER = "__tenuto_classes__"


class Classes:
    """The classes of one `match` statement. Each is looked up when its case is tried."""

    def __init__(self, **find: Callable[[], object]) -> None:
        self._find = find

    def __getattr__(self, name: str) -> object:
        return unproxied(self._find[name]())


def with_real_classes(module: ast.Module) -> ast.Module:
    """The result needs `Classes` under the name HELPER."""
    return ast.fix_missing_locations(cast("ast.Module", _Rewriter().visit(module)))


class _Rewriter(ast.NodeTransformer):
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
        [lookup] = ast.parse(f"{name} = {HELPER}({', '.join(finders)})").body
        return [ast.increment_lineno(lookup, node.lineno - 1), node]
