"""A run defines only the workflow classes that it uses, since each costs time and memory.

A class is put off only if nothing else in its module names it, and defining it has no effect but
to bind its name. The module's `__getattr__` defines it when it is first asked for.
"""

import ast
import re
from collections import Counter
from collections.abc import Mapping
from types import CodeType, ModuleType

# Code with one of these may reach a class without naming it.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "__dict__", "__dir__", "__getattr__"}
_PLAIN_DECORATOR = re.compile(
    r"workflow\.(defn|run|init|signal|query|update)|\w+\.validator|tenuto\.on_queue"
    r"|property|staticmethod|classmethod"
)


def take_out(module: ast.Module) -> dict[str, ast.Module]:
    """Removes the classes that can wait, and returns each as a module of its own."""
    words = _words_in(module)
    if words.keys() & _REFLECTION or _binds_unseen(module):
        return {}
    future = [each for each in module.body if getattr(each, "module", None) == "__future__"]
    waiting = {
        each.name: each
        for each in module.body
        if isinstance(each, ast.ClassDef)
        and _is_a_plain_workflow(each)
        and words[each.name] == _words_in(each)[each.name]
    }
    module.body = [each for each in module.body if each not in waiting.values()]
    return {name: ast.Module([*future, each], []) for name, each in waiting.items()}


def define_on_demand(module: ModuleType, classes: Mapping[str, CodeType]) -> None:
    names = vars(module)

    def define(name: str) -> object:
        for each in classes if name == "__all__" else {name} & classes.keys():  # For `import *`.
            if each not in names:
                exec(classes[each], names)
        if name not in names:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return names[name]

    names.update(__getattr__=define, __dir__=lambda: {*names, *classes})


def _binds_unseen(module: ast.Module) -> bool:
    """A `*` may import a class's name, and a `del` may remove one that the class needs."""
    has_a_star = any(isinstance(each, ast.alias) and each.name == "*" for each in ast.walk(module))
    return has_a_star or any(isinstance(each, ast.Delete) for each in module.body)


def _words_in(node: ast.AST) -> Counter[str]:
    """Those in strings too, which may be annotations."""
    return Counter(re.findall(r"\w+", ast.unparse(node)))


def _is_a_plain_workflow(cls: ast.ClassDef) -> bool:
    decorators = [ast.unparse(getattr(each, "func", each)) for each in cls.decorator_list]
    return "workflow.defn" in decorators and not (cls.bases or cls.keywords) and _is_inert(cls)


def _is_inert(node: ast.AST | None) -> bool:
    """Whether running it calls none of the app's code, and reads nothing that may change."""
    match node:
        case None | ast.Constant() | ast.Pass():
            return True
        case ast.ClassDef():
            return _has_plain_decorators(node) and all(map(_is_inert, node.body))
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            defaults = [*node.args.defaults, *node.args.kw_defaults]
            return _has_plain_decorators(node) and all(map(_is_inert, defaults))
        case ast.Expr() | ast.AnnAssign(target=ast.Name()) | ast.Assign(targets=[ast.Name()]):
            return _is_inert(node.value)
    return False


def _has_plain_decorators(node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return all(map(_is_a_plain_decorator, node.decorator_list))


def _is_a_plain_decorator(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        arguments = [*node.args, *(each.value for each in node.keywords)]
        return _is_a_plain_decorator(node.func) and all(map(_is_inert, arguments))
    return bool(_PLAIN_DECORATOR.fullmatch(ast.unparse(node)))
