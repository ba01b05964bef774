"""Importing the app's modules, and finding the definitions in them."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from tenuto._base.errors import ConfigurationError
from tenuto._definitions.activities import BaseActivity
from tenuto._definitions.records import ActivityRecord, WorkflowRecord, workflow_record
from tenuto._definitions.services import ServiceRecord
from tenuto._sdk.declarations import declared_activity, function_being_declared

# Importing these would run a program or need the tools of development.
_SKIPPED = {"__main__", "conftest", "tests", "migrations"}


def import_modules(names: Iterable[str], setting: str = "modules") -> list[ModuleType]:
    """The named modules and, for a package, everything below it."""
    found = (each for name in names for each in _with_submodules(import_named(name, setting)))
    return list(dict.fromkeys(found))


def import_named(name: str, setting: str) -> ModuleType:
    try:
        return _import(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module exists, and one of its own imports is broken.
        raise ConfigurationError(f"{setting} names {name!r}, which can't be found.") from None


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except NameError as error:
        if not (function := function_being_declared(error)):
            raise
        raise ConfigurationError(
            f"{function} in {name} needs its types at run time, and {error}. "
            "Import it outside of `if TYPE_CHECKING`, or define it earlier."
        ) from None


def _with_submodules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for _, name, _ in pkgutil.iter_modules(vars(module).get("__path__", ())):
        if name not in _SKIPPED and not name.startswith("test_"):
            yield from _with_submodules(_import(f"{module.__name__}.{name}"))


def members(modules: Iterable[ModuleType]) -> list[Any]:
    """The modules' top-level objects, each once.

    Look at them through `type()`: a lazy proxy, such as Django's settings or Flask's `request`,
    answers `isinstance` and `getattr` by evaluating itself.
    """
    return list({id(value): value for m in modules for value in list(vars(m).values())}.values())


def find_workflows(modules: list[ModuleType]) -> list[WorkflowRecord]:
    records = [workflow_record(value) for value in members(modules) if _is_class(value)]
    return [record for record in records if record and _is_own(record.cls, modules)]


def find_activities(modules: list[ModuleType]) -> list[ActivityRecord]:
    found: dict[object, ActivityRecord] = {}
    values = members(modules)
    classes = [v for v in values if _is_class(v) and _activity_methods(v) and _is_own(v, modules)]
    instances = [value for value in values if not _is_class(value) and not _is_function(value)]

    for value in values:
        if _is_function(value) and (record := ActivityRecord.of(value)) and _is_own(value, modules):
            # `with_options` makes copies, and the first is the declaration.
            found.setdefault(record.function, record)

    # An instance that the app made stands for its class, and a subclass for its bases.
    methods = {cls: _activity_methods(cls) for cls in {*classes, *map(type, instances)}}
    owners = [instance for instance in instances if methods[type(instance)]]
    replaced = {base for owner in owners for base in type(owner).__mro__}
    replaced |= {base for cls in classes for base in cls.__mro__[1:]}
    owners += [cls for cls in classes if cls not in replaced]
    for owner in owners:
        for name, member in methods[owner if _is_class(owner) else type(owner)].items():
            if member is None:
                record = ActivityRecord.of(owner)
            elif isinstance(member, staticmethod | classmethod):
                record = ActivityRecord.of(getattr(owner, name))
            else:
                record = ActivityRecord.of(member, owner)
            if record:
                found.setdefault((record.function, id(record.owner)), record)
    return list(found.values())


def find_services(modules: list[ModuleType]) -> list[ServiceRecord]:
    """An instance that the app made stands for its class."""
    values = members(modules)
    instances = {type(value): value for value in values if not _is_class(value)}
    classes = [value for value in values if _is_class(value) and value not in instances]
    made = (ServiceRecord.of(cls, instance) for cls, instance in instances.items())
    own = (each for each in map(ServiceRecord.of, classes) if each and _is_own(each.cls, modules))
    return [*filter(None, made), *own]


def _activity_methods(cls: type) -> dict[str, Any]:
    """The activities of a class by attribute. None stands for the class itself being one."""
    attributes = {
        name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()
    }
    methods: dict[str, object] = {}
    for name, value in attributes.items():
        function = value.__func__ if type(value) in (staticmethod, classmethod) else value
        # Without a dot in its name, it is a module's function that the class only refers to.
        is_method = _is_function(function) and "." in getattr(function, "__qualname__", "")
        if is_method and declared_activity(function):
            methods[name] = value
    if "__call__" in attributes and declared_activity(cls):
        methods["__call__"] = None
    return methods


def _is_class(value: object) -> bool:
    return issubclass(type(value), type)


def _is_function(value: object) -> bool:
    return issubclass(type(value), FunctionType | MethodType | BaseActivity)


def _is_own(value: Any, modules: list[ModuleType]) -> bool:
    """Whether a discovered module defines it, or made it, rather than just importing it."""
    home = sys.modules.get(value.__module__)
    if home is None or home in modules:
        return True
    original = vars(home).get(value.__name__)
    return original is None or inspect.unwrap(original) is not inspect.unwrap(value)
