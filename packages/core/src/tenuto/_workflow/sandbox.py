"""A sandbox that loads ordinary app code and keeps its determinism checks.

The SDK's default imports a workflow's module, all that it imports and all its parent packages
again for every run, which no app with models survives. Here only *guarded* modules are imported
again: those that hold workflows, and those that the settings name. All else is shared with the
worker. The parents of a guarded module can't be shared, since the import would write to them, so
the sandbox gets shallow copies.
"""

import ast
import dataclasses
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Self

from temporalio import workflow
from temporalio.worker.workflow_sandbox import (
    SandboxedWorkflowRunner,
    SandboxMatcher,
    SandboxRestrictions,
)

from tenuto._sdk.workflows import MAIN_IN_THE_SANDBOX, Sandbox
from tenuto._workflow import class_patterns

_NOW = "workflow.now()"
_RANDOM = "workflow.random()"
_FORBIDDEN_CALLS = {
    "datetime.date.today": "workflow.now().date()",
    **{f"datetime.datetime.{name}": _NOW for name in ("now", "today", "utcnow")},
    **{f"time.{name}": "workflow.time()" for name in ("time", "time_ns", "monotonic")},
    "time.sleep": "await workflow.sleep()",
    **{f"uuid.{name}": "workflow.uuid4()" for name in ("uuid1", "uuid4")},
    **{
        f"random.{name}": f"{_RANDOM}.{name}()"
        for name in SandboxRestrictions.invalid_module_members_default.children["random"].use
    },
}
vouched_for: set[str] = set()
"""The modules that plugins have passed through, and so have declared fit for workflows."""


def build_runner(
    guarded: Iterable[ModuleType], forbidden_calls: Mapping[str, str]
) -> SandboxedWorkflowRunner:
    modules = {module.__name__: module for module in guarded}
    parents = {
        name.rsplit(".", depth)[0] for name in modules for depth in range(1, name.count(".") + 1)
    } - modules.keys()
    _finder.serve(modules.values(), [sys.modules[name] for name in parents])

    # A ZoneInfo behind the sandbox's proxy is no tzinfo to `datetime`.
    members = SandboxRestrictions.invalid_module_members_default.with_child_unrestricted("zoneinfo")
    for call, instead in {**_FORBIDDEN_CALLS, **forbidden_calls}.items():
        message = f"{call}() in a workflow would break replay. Use {instead}, or an activity."
        members = _forbid(members, call.split("."), message)
    restrictions = dataclasses.replace(
        SandboxRestrictions.default,
        passthrough_modules=_AllBut({*modules, *parents, "sys", MAIN_IN_THE_SANDBOX}),
        invalid_module_members=members,
        import_notification_policy=workflow.SandboxImportNotificationPolicy.SILENT,
    )
    return Sandbox(restrictions)


def is_guarded(module: str) -> bool:
    return module in _finder.guarded


def _forbid(matcher: SandboxMatcher, path: Sequence[str], message: str) -> SandboxMatcher:
    if not path:
        refusal = SandboxMatcher(match_self=True, leaf_message=message)
        return SandboxMatcher(children={"__call__": refusal})
    name, *rest = path
    child = _forbid(matcher.children.get(name, SandboxMatcher.none), rest, message)
    return dataclasses.replace(
        matcher, use=matcher.use - {name}, children={**matcher.children, name: child}
    )


class _AllBut(set[str]):
    """Every name but these. The SDK only asks what is in its set of modules, and adds to it."""

    def __init__(self, excluded: AbstractSet[str]) -> None:
        self._excluded = excluded

    def __contains__(self, name: object) -> bool:
        return name not in self._excluded

    def __or__(self, added: AbstractSet[object]) -> Self:  # type: ignore[override]
        vouched_for.update(map(str, added))
        return type(self)(self._excluded - added)


class _Compiled(Loader):
    """Runs a guarded module as the worker loaded it, whatever a deploy has put on disk since."""

    def __init__(self, source: str, file: str) -> None:
        tree = class_patterns.with_real_classes(ast.parse(source))
        self._code = compile(tree, file, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)[class_patterns.HELPER] = class_patterns.Classes
        exec(self._code, vars(module))


class _Copied(Loader):
    def __init__(self, package: ModuleType, finder: "_Finder") -> None:
        self._package = package
        self._finder = finder

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(
            (name, value)
            for name, value in vars(self._package).copy().items()
            if not (type(value) is ModuleType and value.__name__ in self._finder.specs)
        )


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.specs: dict[str, ModuleSpec | None] = {}
        self.guarded = {MAIN_IN_THE_SANDBOX}

    def serve(self, guarded: Iterable[ModuleType], parents: Iterable[ModuleType]) -> None:
        for package in parents:
            self.specs[package.__name__] = _spec_like(package, _Copied(package, self))
        for module in guarded:
            self.guarded.add(module.__name__)
            loader = _loader_for(module)
            self.specs[module.__name__] = _spec_like(module, loader) if loader else None
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self.specs.get(name) if workflow.unsafe.in_sandbox() else None


def _loader_for(module: ModuleType) -> Loader | None:
    """The module's loader, or None to keep its own, which may do more, as pytest's does."""
    with suppress(OSError, TypeError):  # It has no source.
        source, own = inspect.getsource(module), getattr(module.__spec__, "loader", None)
        if type(own) is SourceFileLoader or "case " in source:
            return _Compiled(source, inspect.getfile(module))
    return None


def _spec_like(module: ModuleType, loader: Loader) -> ModuleSpec | None:
    return importlib.util.spec_from_file_location(
        module.__name__,
        vars(module).get("__file__") or module.__name__,
        loader=loader,
        submodule_search_locations=list(module.__path__) if "__path__" in vars(module) else None,
    )


_finder = _Finder()
