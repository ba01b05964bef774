"""Planning and applying the changes that make the server's schedules match the declared ones."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from temporalio import client
from temporalio.api.common.v1 import Memo, Payload
from temporalio.common import RawValue

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import ConfigurationError
from tenuto._base.side_queues import apps_queue
from tenuto._definitions.headers import Parameters
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.schedules import renewing
from tenuto._features.schedules.building import build
from tenuto._features.schedules.clock_changes import ONCE
from tenuto._features.schedules.declaring import declared_in
from tenuto._features.schedules.replacing import OWNER_KEY, SET_KEY
from tenuto._features.schedules.times import values_in
from tenuto._payloads.writing import write_json

_CLOCK_CHANGES = "clock changes"


@dataclass(frozen=True)
class Change:
    verb: Literal["create", "update", "delete"]
    id: str
    differences: tuple[str, ...] = ()
    wanted: client.Schedule | None = None


def owner_mark(app: Application) -> Payload:
    """The memo value that marks this app's schedules: its task queue, unencrypted for all apps."""
    return Payload(metadata={"encoding": b"json/plain"}, data=write_json(app.settings.task_queue))


async def plan(app: Application) -> list[Change]:
    changes = []
    wanted = {declared.id: build(app, declared) for declared in declared_in(app.registry)}
    for id, schedule in sorted(wanted.items()):
        found = await _describe(app, id)
        if found is None:
            changes.append(Change("create", id, wanted=schedule))
        elif not _has_our_mark(app, found.raw_description.memo):
            raise ConfigurationError(
                f"The server has a schedule {id!r} that this app did not make. Choose another id, "
                "or delete that one."
            )
        else:
            old, new = await _facts(app, found.schedule), await _facts(app, schedule)
            if differences := tuple(name for name in new if new[name] != old[name]):
                changes.append(Change("update", id, differences, schedule))
    async for listed in await app.connection.client.list_schedules():
        memo = listed.raw_entry.memo
        if listed.id not in wanted and _has_our_mark(app, memo):
            changes += [Change("delete", listed.id)] if await _on_our_queues(app, listed.id) else []
        elif SET_KEY in memo.fields and renewing.may_be_due(listed):
            found = await _on_our_queues(app, listed.id)
            if found and renewing.is_due(found.schedule.spec):
                changes.append(Change("update", listed.id, (_CLOCK_CHANGES,)))
    return changes


async def apply(app: Application, change: Change) -> None:
    sdk, wanted = app.connection.client, change.wanted
    if change.verb == "delete":
        await sdk.get_schedule_handle(change.id).delete()
    elif wanted:  # The connection replaces an existing schedule that has this mark.
        await sdk.create_schedule(change.id, wanted, memo={OWNER_KEY: owner_mark(app)})
    else:
        await renewing.renew(app, change.id)


async def _on_our_queues(app: Application, id: str) -> client.ScheduleDescription | None:
    """Describe a schedule if it runs on this app's queues, since two apps may share a mark."""
    found = await _describe(app, id)  # The list lags behind deletions.
    queue = getattr(found and found.schedule.action, "task_queue", None)
    return found if queue and apps_queue(queue) in app.queues else None


def _has_our_mark(app: Application, memo: Memo) -> bool:
    return OWNER_KEY in memo.fields and memo.fields[OWNER_KEY].data == owner_mark(app).data


async def _describe(app: Application, id: str) -> client.ScheduleDescription | None:
    return await unless_gone(app.connection.client.get_schedule_handle(id).describe())


async def _facts(app: Application, schedule: client.Schedule) -> dict[str, object]:
    """What a declaration decides, in a form that the server's rewriting doesn't change."""
    action, spec = schedule.action, schedule.spec
    assert isinstance(action, client.ScheduleActionStartWorkflow)
    plan, names = ((action.headers or {}).get(each.KEY) for each in (JobPlan, Parameters))
    times = ("second", "minute", "hour", "day_of_month", "month", "day_of_week", "year")
    return {
        "cron": [[values_in(getattr(each, name)) for name in times] for each in spec.calendars],
        "every": [interval.every for interval in spec.intervals if interval.every < ONCE],
        _CLOCK_CHANGES: renewing.coming_instants(spec),
        "time_zone": spec.time_zone_name,
        "jitter": spec.jitter or None,
        **dataclasses.asdict(schedule.policy),
        "workflow": action.workflow,
        "args": [await _plain(app, arg) for arg in action.args],
        "parameters": names and await _plain(app, names),
        "options": plan and await _plain(app, plan),
        "priority": action.priority,
        "task_queue": action.task_queue,
        "execution_timeout": action.execution_timeout or None,
        "run_timeout": action.run_timeout or None,
        "retry_policy": action.retry_policy and _retries(action.retry_policy),
    }


def _retries(policy: Any) -> tuple[Any, ...]:
    longest = policy.maximum_interval or 100 * policy.initial_interval
    final = list(policy.non_retryable_error_types or ())
    return (
        policy.initial_interval,
        policy.backoff_coefficient,
        longest,
        policy.maximum_attempts,
        final,
    )


async def _plain(app: Application, arg: object) -> bytes | None:
    if not isinstance(arg, Payload):
        return app.converter.payload_converter.to_payload(arg).data
    try:
        [raw] = await app.converter.decode([arg], [RawValue])
    except ConfigurationError:
        return None  # The encryption key is retired, so the payload must be rewritten.
    return bytes(raw.payload.data)
