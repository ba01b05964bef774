"""What the SDK's decorators record."""

import dataclasses
import traceback
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from temporalio import activity, workflow
from temporalio.common import RawValue

from tenuto._base.generics import Function, Hint

if TYPE_CHECKING:
    from temporalio.worker import WorkflowRunner

# `SdkInstance` cuts a list of hints to the number of arguments.
_RAW_VALUES: list[type] = [RawValue] * 1000


class DeclaredWorkflow(NamedTuple):
    name: str | None
    cls: type
    run: Function
    handlers: Mapping[str, Mapping[str | None, Function]]


def declared_workflow(target: object) -> DeclaredWorkflow | None:
    """What `@workflow.defn` recorded, given the class or its run method."""
    if isinstance(target, type):
        found = workflow._Definition.from_class(target)
    else:
        found = workflow._Definition.from_run_fn(target)  # type: ignore[arg-type]
    if not isinstance(found, workflow._Definition):
        return None
    handlers = {
        "signal": {name: handler.fn for name, handler in found.signals.items()},
        "query": {name: handler.fn for name, handler in found.queries.items()},
        "update": {name: handler.fn for name, handler in found.updates.items()},
    }
    return DeclaredWorkflow(found.name, found.cls, found.run_fn, handlers)


def declared_handler_name(kind: str, method: Function) -> str | None:
    """The name under which a method handles signals, queries or updates."""
    found: object
    if kind == "signal":
        found = workflow._SignalDefinition.from_fn(method)
    elif kind == "query":
        found = workflow._QueryDefinition.from_fn(method)
    else:
        found = getattr(method, "_defn", None)
    return found.name if found else None


class DeclaredActivity(NamedTuple):
    name: str | None
    is_async: bool
    no_thread_cancel_exception: bool


def declared_activity(target: Any) -> DeclaredActivity | None:
    """What `@activity.defn` recorded."""
    found = activity._Definition.from_callable(target)
    if not isinstance(found, activity._Definition):
        return None
    return DeclaredActivity(found.name, found.is_async, found.no_thread_cancel_exception)


def declare_activity(target: Function, declared: DeclaredActivity, returns: Hint) -> None:
    """`@activity.defn` without its reading of the signature, which injected parameters upset."""
    found = activity._Definition(fn=target, arg_types=[], ret_type=returns, **declared._asdict())
    setattr(target, "__temporal_activity_definition", found)


def redeclare_workflow(cls: type, base: type, name: str, *raw_signals: str) -> None:
    """A subclass as a workflow of another name. It and those signals take any RawValues."""
    found: Any = workflow._Definition.from_class(base)
    signals = {**found.signals} | {
        each: dataclasses.replace(found.signals[each], arg_types=_RAW_VALUES)
        for each in raw_signals
    }
    changed = dataclasses.replace(found, name=name, cls=cls, arg_types=_RAW_VALUES, signals=signals)
    setattr(cls, "__temporal_workflow_definition", changed)


def load_in_runner(runner: "WorkflowRunner", cls: type) -> None:
    """Load a workflow as a starting worker does."""
    definition = workflow._Definition.from_class(cls)
    if definition and definition.sandboxed:
        runner.prepare_workflow(definition)


def function_being_declared(error: BaseException) -> str | None:
    """The name of the function whose types one of the SDK's decorators has failed to read."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name == "_type_hints_from_func":
            return str(getattr(frame.f_locals.get("func"), "__qualname__", "A function"))
    return None
