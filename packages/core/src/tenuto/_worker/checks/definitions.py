"""Mistakes in the definitions that would otherwise show as a workflow that hangs."""

import inspect
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tenuto._base.errors import suggest
from tenuto._base.generics import Options
from tenuto._base.problems import Problem
from tenuto._definitions.activities import DECLARED_NAMES, BaseActivity, spec_of
from tenuto._definitions.options import has_timeout, needs_timeout, sdk_options
from tenuto._definitions.records import ActivityRecord, WorkflowRecord, workflow_record
from tenuto._definitions.references import Reference, references, unawaited
from tenuto._definitions.registry import Registry
from tenuto._definitions.services import ServiceRecord
from tenuto._payloads.hints import is_loadable, undefined_name


def check_definitions(registry: Registry, *, own_converter: bool) -> Iterator[Problem]:
    yield from _names_used_twice("workflow", registry.workflows)
    yield from _names_used_twice("activity", registry.activities)
    yield from _services(registry)
    yield from _options(registry)
    yield from _in_the_source(registry)
    yield from _classes_without_arguments(registry)
    yield from _wrapped_activities(registry)
    if own_converter:
        yield from _unloadable_types(registry)


def _names_used_twice(
    kind: str, records: Sequence[WorkflowRecord | ActivityRecord | ServiceRecord]
) -> Iterator[Problem]:
    places = defaultdict(list)
    for record in records:
        places[record.name].append(record.where)
    for name, where in places.items():
        if len(where) > 1:
            what = f"The {kind} name {name!r}" if name else f"A dynamic {kind}"
            yield Problem(
                "E002",
                f"{what} is defined more than once: {' and '.join(where)}. "
                "Rename one, or give it another name=.",
            )


def _services(registry: Registry) -> Iterator[Problem]:
    for queue in sorted(registry.queues):
        yield from _names_used_twice("Nexus service", registry.services_on(queue))
    for record in registry.services:
        try:
            if record.instance is None:
                inspect.signature(record.cls).bind()
        except TypeError as error:
            yield Problem(
                "E005",
                f"The worker can't make the Nexus handler {record.where}: {error}. "
                "Put an instance in a discovered module.",
            )


def _options(registry: Registry) -> Iterator[Problem]:
    for record in registry.declared.values():
        if not has_timeout(record.options):
            yield Problem("E001", needs_timeout(record.where))
        if option := _retries_in_vain(record):
            yield Problem(
                "E019",
                f"{record.where} has {option}, but activity_defaults allows it only one attempt. "
                "Give it a max_attempts of its own.",
            )
        if record.behaviour.process and not hasattr(os, "fork"):
            yield Problem("E015", f"{record.where} has process=True, and this system can't fork.")


def _retries_in_vain(record: ActivityRecord) -> str | None:
    """The option that asks for retries, if the defaults leave the activity none."""
    assert record.declaration
    own = spec_of(record.declaration).declared
    if _most_attempts(own) or _most_attempts(record.options) != 1:
        return None
    return next((name for name in ("retry_on", "retry_policy") if own.get(name) is not None), None)


def _most_attempts(options: Options) -> int:
    return getattr(sdk_options(options).get("retry_policy"), "maximum_attempts", 0)


def _in_the_source(registry: Registry) -> Iterator[Problem]:
    for module in registry.workflow_modules:
        for reference in references(module):
            place = f"{module.__name__}, line {reference.line}"
            if problem := _check_reference(registry, reference, place):
                yield problem
        for call in unawaited(module):
            place = f"{module.__name__}, line {call.lineno}"
            yield Problem("E013", f"{place}, lacks an `await`, so its activity would never run.")


def _check_reference(registry: Registry, reference: Reference, place: str) -> Problem | None:
    target, kind = reference.target, reference.kind
    known = registry.activities_by_name if kind == "activity" else registry.workflows_by_name
    if None in known:
        return None
    if isinstance(target, str):
        if target in known:
            return None
        # Only a warning, since another service may poll the same queue.
        nearest = suggest(target, filter(None, known))
        return Problem("W002", f"{place}, runs the {kind} {target!r}, unknown here. {nearest}")
    if not callable(target):
        return None
    record = ActivityRecord.of(target) if kind == "activity" else workflow_record(target)
    if record is None or record.name in known:
        return None
    if isinstance(record, ActivityRecord) and record.behaviour.remote:
        if record.queue:
            return None
        return Problem("E004", f"{place}, runs the remote {record.where} with no task_queue.")
    return Problem(
        "E003",
        f"{place}, runs the {kind} {record.where}, which discovery missed. "
        f"Add {target.__module__!r} to the modules setting"
        + (", or declare it remote=True." if kind == "activity" else ", or pass a task_queue."),
    )


def _wrapped_activities(registry: Registry) -> Iterator[Problem]:
    for module in registry.modules:
        for name in sorted(vars(module).get(DECLARED_NAMES, ())):
            found: object = module
            for part in name.split("."):
                found = inspect.getattr_static(found, part, None)
            found = found.__func__ if isinstance(found, staticmethod | classmethod) else found
            if found is not None and not issubclass(type(found), BaseActivity):
                yield Problem(
                    "E017",
                    f"{module.__name__}.{name} has a decorator above @tenuto.activity, so the "
                    "worker doesn't run it as declared. Make @tenuto.activity the topmost.",
                )


def _classes_without_arguments(registry: Registry) -> Iterator[Problem]:
    for record in {r.owner: r for r in registry.activities if r.constructor}.values():
        assert record.constructor
        try:
            record.constructor.positions((), {})
        except TypeError as error:
            yield Problem(
                "E005",
                f"The worker can't make the class of {record.where}: {error}. Inject the "
                "constructor's parameters, or put an instance in a discovered module.",
            )


def _received_by_workflows(registry: Registry) -> Iterator[tuple[str, object]]:
    for record in registry.workflows:
        handlers = [h for kind in record.handlers.values() for h in kind.values() if h.name]
        for signature in [record.signature, *(handler.signature for handler in handlers)]:
            for name, parameter in signature.sent.parameters.items():
                yield f"The parameter {name!r} of {signature.label}", parameter.annotation
    for activity in [*registry.activities, *registry.remote_activities]:
        yield f"The result of {activity.where}", activity.signature.returns


def _unloadable_types(registry: Registry) -> Iterator[Problem]:
    hints = list(_received_by_workflows(registry))
    hints += [
        (f"The result of {r.signature.label}", r.signature.returns) for r in registry.workflows
    ]
    for activity in filter(lambda record: record.name, registry.activities):
        for name, parameter in activity.signature.sent.parameters.items():
            hints.append((f"The parameter {name!r} of {activity.where}", parameter.annotation))
    for what, hint in hints:
        if why := undefined_name(hint):
            fix = "Import it outside of `if TYPE_CHECKING`."
            yield Problem("E006", f"{what} can't be read from a payload: {why}. {fix}")
        elif not is_loadable(hint):
            yield Problem(
                "E006",
                f"{what} is a {getattr(hint, '__name__', hint)}, which can't be read from a "
                "payload. Use a primary key, a dataclass or a Pydantic model, or inject it.",
            )
