"""Turning a call of the app's into the SDK's arguments, and refusing what would hang."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio import client
from temporalio.api.common.v1 import Payload

from tenuto._app.application import Application
from tenuto._app.given_options import note_for_tests
from tenuto._base.errors import UnknownNameError, suggest
from tenuto._base.generics import Function, Options
from tenuto._base.options import for_the_sdk
from tenuto._client.options import StandaloneOptions
from tenuto._definitions.activities import spec_of
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import parameters_of, rules_of
from tenuto._definitions.headers import CallRules, MessageParameters, sending
from tenuto._definitions.options import ActivityOptions, CallOptions, sdk_options
from tenuto._definitions.records import (
    ActivityRecord,
    HandlerKind,
    WorkflowRecord,
    handler_signature,
    workflow_record,
)
from tenuto._definitions.references import sets_handlers
from tenuto._definitions.signatures import Signature
from tenuto._payloads.fit import why_not
from tenuto._sdk.declarations import declared_handler_name

MAX_ID_BYTES = 1000


@dataclass(frozen=True)
class Call:
    name: str
    options: Options
    """Keyword arguments for the SDK."""
    headers: Mapping[str, Payload]
    workflow: WorkflowRecord | None = None

    async def send(self, method: Callable[..., Awaitable[Any]], **more: object) -> Any:
        """Make the call through that method of the SDK's."""
        with sending(self.headers):
            return await method(self.name, **self.options | more)


def start_call(
    app: Application, workflow: object, args: Sequence[object], options: Options
) -> Call:
    _refuse_unknown(options, client.Client.start_workflow)
    headers = _noted(app, options)
    options = for_sdk(args, options)
    check_id(options.get("id"))
    name, record, options["task_queue"] = _route(app, workflow, options.get("task_queue"))
    if record:
        check_call(app, record.signature, options, has_result=True)
        headers |= parameters_of(record.signature).as_headers()
    if signal := options.get("start_signal"):
        signal_args = options.get("start_signal_args", ())
        call = handler_call(app, record, "signal", signal, signal_args, {})
        options |= {"start_signal": call.name, "start_signal_args": call.options["args"]}
        headers |= call.headers
    elif options.get("start_signal_args"):
        raise TypeError("start_signal_args needs a start_signal.")
    return Call(name, options, headers, record)


def standalone_call(
    app: Application, activity: object, args: Sequence[object], options: Options
) -> Call:
    _refuse_unknown(options, client.Client.start_activity)
    headers = _noted(app, options)
    registry, options = app.registry, for_sdk(args, options)
    check_id(options.get("id"))
    defined = registry.activities_by_name
    record = defined.get(activity) if isinstance(activity, str) else ActivityRecord.of(activity)
    name = activity if isinstance(activity, str) else record and record.name
    if not name:
        raise TypeError(f"{activity!r} is neither an activity nor the name of one.")
    queue = options.get("task_queue") or (record and record.queue)
    if not queue and name not in defined:
        raise UnknownNameError(
            f"No discovered activity is named {name!r}. {suggest(name, filter(None, defined))} "
            "For an activity of another service, pass its task_queue."
        )
    rules = CallRules()
    if record:
        record = record.with_defaults(registry.activity_defaults)
        record.signature.positions(*record.signature.split(options["args"]))
        _check_types(app, record.signature, options, has_result=True)
        options = _standalone_options(record) | options
        plain = CallRules(parameters=parameters_of(record.signature))
        rules = rules_of(spec_of(record.declaration)) if record.declaration else plain
    queue = queue or registry.default_queue
    return Call(name, options | {"task_queue": queue}, headers | rules.as_headers())


def _noted(app: Application, options: Options) -> dict[str, Payload]:
    return note_for_tests(app, {k: v for k, v in options.items() if k not in ("id", "args")})


def _standalone_options(record: ActivityRecord) -> Options:
    for option in (
        "semaphore",
        *CallOptions.__annotations__.keys() - ActivityOptions.__annotations__,
    ):
        if record.options.get(option) is not None:
            raise TypeError(
                f"{record.name}: {option} is for `enqueue`, and not for start_activity."
            )
    return {
        k: v
        for k, v in sdk_options(record.options).items()
        if k in StandaloneOptions.__annotations__
    }


def handler_call(
    app: Application,
    workflow: WorkflowRecord | None,
    kind: HandlerKind,
    handler: object,
    args: Sequence[object],
    options: Options,
) -> Call:
    options = for_sdk(args, options)
    if isinstance(handler, str):
        name, signature = handler, None
    elif callable(handler) and (declared := declared_handler_name(kind, handler)):
        name, signature = declared, handler_signature(handler)
    else:
        label = getattr(handler, "__qualname__", repr(handler))
        raise TypeError(f"{label} is neither a named @workflow.{kind} method nor the name of one.")
    if workflow:
        signature = _handler_signature(workflow, kind, name) or signature
    if not signature:
        return Call(name, options, {})
    check_call(app, signature, options, has_result=kind != "signal")
    parameters = MessageParameters(signature.names, options["args"].skipped)
    return Call(name, options, parameters.as_headers())


def check_id(workflow_id: object, most: int = MAX_ID_BYTES) -> None:
    if not isinstance(workflow_id, str) or not workflow_id:
        raise TypeError(f"The id must be text such as 'order-7', not {workflow_id!r}.")
    if (size := len(workflow_id.encode())) > most:
        raise ValueError(f"The id takes {size:,} bytes, over the limit of {most:,}.")


def record_of(workflow: object) -> WorkflowRecord:
    if callable(workflow) and (record := workflow_record(workflow)) and record.name:
        return record
    label = getattr(workflow, "__qualname__", repr(workflow))
    raise TypeError(f"{label} is not the @workflow.run method of a named @workflow.defn class.")


def _route(
    app: Application, workflow: object, queue: str | None
) -> tuple[str, WorkflowRecord | None, str]:
    registry = app.registry
    defined = registry.workflows_by_name
    if not isinstance(workflow, str):
        record = record_of(workflow)
        assert record.name
        if not (queue or record.queue or record.name in defined):
            raise UnknownNameError(
                f"Discovery missed {record.where}, so no worker would run it. Add "
                f"{record.cls.__module__!r} to the modules setting, or pass a task_queue."
            )
        return record.name, record, queue or registry.queue_of(record)
    if named := defined.get(workflow):
        # On a queue that isn't ours, the same name is another service's workflow.
        is_ours = queue is None or queue in app.queues
        return workflow, named if is_ours else None, queue or registry.queue_of(named)
    if queue:
        return workflow, None, queue
    if dynamic := defined.get(None):
        return workflow, None, registry.queue_of(dynamic)
    raise UnknownNameError(
        f"No workflow here is named {workflow!r}. {suggest(workflow, filter(None, defined))} "
        "For a workflow of another service, pass its task_queue."
    )


def _handler_signature(workflow: WorkflowRecord, kind: HandlerKind, name: str) -> Signature | None:
    handlers = workflow.handlers[kind]
    if name in handlers:
        return handlers[name].signature
    is_built_in = name.startswith("__")
    if is_built_in or None in handlers or sets_handlers(workflow.cls, kind):
        return None
    advice = suggest(name, filter(None, handlers))
    for other, named in workflow.handlers.items():
        advice = f"That is the name of its {other}." if name in named else advice
    raise UnknownNameError(f"{workflow.name} has no {kind} named {name!r}. {advice}")


def _refuse_unknown(options: Options, call: Function) -> None:
    for name in options.keys() - _parameters_of(call):
        nearest = suggest(name, _parameters_of(call))
        raise TypeError(
            f"{call.__name__} has no option {name!r}. If it is an argument, pass it by position."
            + (f" {nearest}" if nearest.startswith("Did") else "")
        )


@functools.cache
def _parameters_of(call: Function) -> set[str]:
    return set(inspect.signature(call).parameters)


def for_sdk(args: Sequence[object], options: Options) -> Options:
    if args and options.get("args"):
        raise TypeError("Pass the arguments by position or as args=[...], not both.")
    if isinstance(options.get("args"), str | bytes | Mapping):
        raise TypeError("args must be a list of the arguments.")
    return for_the_sdk(options) | {"args": Arguments.of(args or options.get("args", ()))}


def check_call(
    app: Application, signature: Signature, options: Options, *, has_result: bool
) -> None:
    signature.positions(options["args"], {})
    _check_types(app, signature, options, has_result=has_result)


def _check_types(
    app: Application, signature: Signature, options: Options, *, has_result: bool
) -> None:
    why = functools.partial(why_not, data_converter=app.converter)
    if error := options["args"].first_misfit(signature, why):
        raise error
    if has_result:
        options["result_type"] = options.get("result_type") or signature.returns
