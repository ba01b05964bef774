"""Turning an activity and its arguments into the start of a job."""

import dataclasses
import functools
import inspect
import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from temporalio import activity as sdk_activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from tenuto._app.application import Application
from tenuto._app.given_options import note_for_tests
from tenuto._base.errors import PayloadTooLargeError, UnknownNameError, suggest
from tenuto._base.generics import Options
from tenuto._client.calls import Call
from tenuto._database.stores import Transaction
from tenuto._definitions import options as opt
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.batching import BaseBatched, Batching, refuse_what_a_batch_lacks
from tenuto._definitions.binding import bind, parameters_of
from tenuto._definitions.registry import Registry
from tenuto._definitions.signatures import Signature
from tenuto._definitions.specs import ActivitySpec
from tenuto._features.jobs import names
from tenuto._features.jobs.hooks import hooks_with, job_of
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.parts import Parts
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.jobs.planning import new_id, planned, start_options, timing_of
from tenuto._features.maps.headers import StoredOptions
from tenuto._features.maps.items import rows_of
from tenuto._payloads import storage
from tenuto._payloads.fit import why_not
from tenuto._payloads.packing import PART_BYTES, Item, in_parts, pack_items, packed, size_of

AnyActivity: TypeAlias = BaseActivity[..., Any, Any]

# They pass through the job's history twice, and the server ends one that has 50 MB.
_MOST_ITEM_BYTES = 10_000_000
_MOST_BYTES_OF_AN_ITEM = 2_000_000
_MOST_KNOWN = 1000
_batched_calls: WeakKeyDictionary[Registry, dict[Hashable, Call]] = WeakKeyDictionary()
"""What is the same for all the batched jobs of a kind, since planning it costs more than a row."""


@dataclass(frozen=True)
class JobStart:
    """A checked `enqueue`."""

    app: Application
    call: Call
    spec: ActivitySpec | None = None
    """None for another app's job."""
    parts: Parts | None = None
    """For a job of many items: those that its start has no room for."""
    batching: Batching | None = None

    @property
    def is_heard(self) -> bool:
        return bool(self.spec and hooks_with("enqueued", self.app))

    def tell_hooks(self, transaction: Transaction | None = None) -> None:
        """Call it where the caller's ORM may block, with the transaction that the job joins."""
        if not (self.spec and self.is_heard):
            return
        signature, args = self.spec.signature, self.call.options["args"]
        named = (
            {}
            if self.parts
            else bind(signature, parameters_of(signature, args), len(args)).by_name(args)
        )
        state = JobState.UNSENT if transaction else JobState.WAITING
        job = job_of(self.app, self.call.options["id"], self.spec.name, named, state=state)
        for hooks in hooks_with("enqueued", self.app).values():
            tell = functools.partial(hooks.enqueued, job)
            transaction.lend(tell) if transaction else tell()


def job_start(
    app: Application,
    activity: AnyActivity | BaseBatched[...] | str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    is_scheduled: bool = False,
) -> JobStart:
    if isinstance(activity, str):
        return _by_name(app, activity, args, kwargs)
    if isinstance(activity, BaseBatched):
        return _batched(app, activity, args, kwargs)
    spec = _enqueueable(app, activity)
    arguments = _checked(app, spec, Arguments.of_call(spec.signature, args, kwargs))
    plan, options = planned(app, spec, arguments, None if is_scheduled else app.environment.now())
    options["result_type"] = spec.signature.returns
    names_of_it = (spec.name, *spec.behaviour.aliases)
    return JobStart(app, _call(app, names_of_it, plan, options, arguments, spec.given), spec)


def _batched(
    app: Application,
    activity: BaseBatched[...],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> JobStart:
    spec = _enqueueable(app, activity.__wrapped__)
    arguments = _checked(app, spec, Arguments.of_call(spec.signature, args, kwargs))
    known = _batched_calls.get(app.registry) or _batched_calls.setdefault(app.registry, {})
    kind = spec, arguments.skipped, arguments.keywords, app.environment.is_test
    if not (call := known.get(kind)):
        refuse_what_a_batch_lacks(spec, app.registry.activity_defaults)
        app.require_databases()
        plan, options = planned(app, spec, arguments, app.environment.now())
        call = _call(app, [spec.name], plan, options, Arguments(), spec.given)
        if not plan.rules.expires_at:
            if len(known) >= _MOST_KNOWN:
                known.clear()
            known[kind] = call
    own = {"id": new_id(spec.name), "args": arguments}
    call = Call(call.name, call.options | own, call.headers)
    return JobStart(app, call, spec, batching=activity.__tenuto_batching__)


def _by_name(
    app: Application, name: str, args: Sequence[object], given: Mapping[str, Any]
) -> JobStart:
    options = opt.validated(given, opt.ByNameOptions.__annotations__, name)
    queue, record = options.get("task_queue"), app.registry.declared.get(name)
    if record and record.declaration and queue in (None, *app.queues):
        own = {option: value for option, value in given.items() if value is not None}
        return job_start(app, record.declaration.with_options(**own), args, {})
    if not queue:
        raise UnknownNameError(
            f"No discovered activity is named {name!r}. "
            f"{suggest(name, map(str, app.registry.declared))} "
            "For a job of another app, pass its task_queue."
        )
    arguments, why = Arguments.of(args), functools.partial(why_not, data_converter=app.converter)
    if error := arguments.first_misfit(Signature(name, inspect.Signature(), (), None), why):
        raise error
    stored = StoredOptions(priority=options.get("priority"))
    plan = JobPlan(stored, is_by_name=True, **timing_of(name, options))
    plan = plan.with_terms(options, app.environment.now())
    return JobStart(
        app, _call(app, [name], plan, start_options(name, queue, options), arguments, given)
    )


def _call(
    app: Application,
    names_of_it: Sequence[str],
    plan: JobPlan,
    options: Options,
    arguments: Arguments,
    given: Mapping[str, object],
) -> Call:
    name, *aliases = names_of_it
    if plan.debounce is None and _is_the_callers_own(names_of_it, options["id"]):
        plan = _after_this_run(plan)
    if plan.debounce is not None:
        call_id = uuid.uuid4().hex[:16]
        plan = dataclasses.replace(
            plan,
            activity=name,
            aliases=tuple(aliases),
            call_id=call_id,
            called_at=app.environment.now(),
        )
        options |= {"start_signal": names.AGAIN, "start_signal_args": arguments}
    headers = plan.as_headers() | note_for_tests(app, given)
    return Call(names.job_type(name), options | {"args": arguments}, headers)


def many_start(
    app: Application, activity: AnyActivity, iterables: Sequence[Iterable[object]], given: Options
) -> JobStart:
    spec = _enqueueable(app, activity)
    plan, options = planned(app, spec, None, app.environment.now())
    if plan.debounce is not None:
        raise TypeError(f"{spec.name}: enqueue_many can't be debounced.")
    if _is_the_callers_own((spec.name, *spec.behaviour.aliases), options["id"]):
        raise TypeError(f"{spec.name}: a job can't enqueue_many under its own id.")
    rows, many = rows_of(spec, iterables, **given)
    write = app.converter.payload_converter.to_payloads
    items = [write(_checked(app, spec, row, index)) for index, row in enumerate(rows)]
    most = storage.MOST_BYTES if app.converter.external_storage else _MOST_BYTES_OF_AN_ITEM
    for index, size in enumerate(map(size_of, items)):
        if size > most:
            raise PayloadTooLargeError(f"Item {index} of {spec.name}", size, most)
    first, *rest = packed_parts(items, "The list of items, compressed,", _MOST_ITEM_BYTES)
    parts = Parts(uuid.uuid4().hex, rest)
    headers = dataclasses.replace(plan, many=many, parts_token=parts.token).as_headers()
    options |= {"args": [RawValue(first)], "result_type": RawValue}
    options["memo"] = options.get("memo", {}) | parts.memo
    headers |= note_for_tests(app, spec.given | given)
    return JobStart(app, Call(names.job_type(spec.name), options, headers), spec, parts)


def _is_the_callers_own(names_of_it: Sequence[str], id: str) -> bool:
    if not sdk_activity.in_activity():
        return False
    info = sdk_activity.info()
    return info.workflow_id == id and names.activity_of(info.workflow_type or "") in names_of_it


def _after_this_run(plan: JobPlan) -> JobPlan:
    """A plan for a job whose id is taken by its caller: a debounced call leads to one more run."""
    delay = plan.start_at - datetime.now(UTC) if plan.start_at else plan.start_delay
    debounce = max(delay or timedelta(0), timedelta(0))
    return dataclasses.replace(plan, start_at=None, start_delay=debounce, debounce=debounce)


def packed_parts(items: Sequence[Item], what: str, most_bytes: int) -> list[Payload]:
    parts = [*map(pack_items, in_parts(items, 50_000, PART_BYTES))]
    if (size := sum(map(Payload.ByteSize, parts))) > most_bytes:
        raise PayloadTooLargeError(what, size, most_bytes)
    return parts or [packed(())]


def _checked(
    app: Application, spec: ActivitySpec, args: Sequence[object], index: int | None = None
) -> Arguments:
    arguments, why = Arguments.of(args), functools.partial(why_not, data_converter=app.converter)
    if error := arguments.first_misfit(spec.signature, why):
        raise error if index is None else TypeError(f"Item {index} of {error}")
    return arguments


def _enqueueable(app: Application, activity: AnyActivity) -> ActivitySpec:
    if not isinstance(activity, BaseActivity):
        raise TypeError(f"Only what @tenuto.activity has declared can be a job, not {activity!r}.")
    spec = spec_of(activity)
    if spec.name not in app.registry.declared:
        raise UnknownNameError(
            f"Discovery missed {spec.name}, so no worker would run it. "
            f"Add {activity.__module__!r} to the modules setting."
        )
    return spec
