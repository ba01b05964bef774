"""What a workflow's source refers to, read without running it."""

import ast
import functools
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

from tenuto._definitions.activities import BaseActivity

_ACTIVITY_METHODS = {"execute", "start", "execute_local", "map", "with_options"}
_STARTERS = ("execute_", "start_")


@dataclass(frozen=True)
class Reference:
    target: object
    """An activity, a workflow's run method, or the name of either as a string."""
    kind: str
    """"activity" or "workflow"."""
    line: int
    is_local: bool = False


def workflow_modules(cls: type) -> list[ModuleType]:
    """The modules that hold a workflow's code: its own, and those of its bases."""
    names = dict.fromkeys(base.__module__ for base in cls.__mro__)
    return [
        sys.modules[n]
        for n in names
        if n.partition(".")[0] not in sys.stdlib_module_names or n == "__main__"
    ]


def sets_handlers(cls: type, kind: str) -> bool:
    """Whether the workflow adds handlers as it runs, so that their names can't be known."""
    setters = {f"set_{kind}_handler", f"set_dynamic_{kind}_handler"}
    return any(
        _called_name(call) in setters for module in workflow_modules(cls) for call in _calls(module)
    )


def references(module: ModuleType) -> Iterator[Reference]:
    """The activities and child workflows that the module runs without naming a task queue."""
    for call in _calls(module):
        if any(keyword.arg in ("task_queue", None) for keyword in call.keywords):
            continue
        name = _called_name(call)
        if name in _ACTIVITY_METHODS and isinstance(call.func, ast.Attribute):
            if issubclass(type(target := _resolve(call.func.value, module)), BaseActivity):
                yield Reference(target, "activity", call.lineno, "local" in name)
        elif call.args and (target := _resolve(call.args[0], module)) is not None:
            if name == "add_compensation" or (name.startswith(_STARTERS) and "activity" in name):
                yield Reference(target, "activity", call.lineno, "local" in name)
            elif name.startswith(_STARTERS) and name.endswith("child_workflow"):
                yield Reference(target, "workflow", call.lineno)


def unawaited(module: ModuleType) -> Iterator[ast.Call]:
    """The statements that make an activity's coroutine and drop it."""
    coroutines = [node for node in _nodes(module) if isinstance(node, ast.AsyncFunctionDef)]
    for node in dict.fromkeys(inner for each in coroutines for inner in ast.walk(each)):
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(call, ast.Call) and _called_name(call) in ("execute", "execute_local", "map"):
            owner = getattr(call.func, "value", call.func)
            if isinstance(owner, ast.Call):  # with_options(...)
                owner = getattr(owner.func, "value", owner)
            if issubclass(type(_resolve(owner, module)), BaseActivity):
                yield call


def _calls(module: ModuleType) -> list[ast.Call]:
    return [node for node in _nodes(module) if isinstance(node, ast.Call)]


@functools.cache
def _nodes(module: ModuleType) -> list[ast.AST]:
    try:
        source = inspect.getsource(module)
    except (OSError, TypeError):
        return []
    kinds = (ast.Call, ast.AsyncFunctionDef)
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]


def _called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _resolve(node: ast.expr, module: ModuleType) -> object:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return vars(module).get(node.id)
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_resolve(node.value, module), node.attr, None)
    return None
