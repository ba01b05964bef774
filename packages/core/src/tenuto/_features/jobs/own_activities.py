"""The activities that jobs and their endings call."""

import asyncio
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHistoryEventFilterType
from temporalio.common import RawValue
from temporalio.converter import PayloadConverter

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.generics import Function, Hint
from tenuto._definitions.binding import Binding
from tenuto._features.jobs import kept, names
from tenuto._features.jobs.endings import Ending, Took
from tenuto._features.jobs.hooks import hooks_with, job_of
from tenuto._features.jobs.job import Hooks, Job
from tenuto._features.jobs.plan import JobPlan
from tenuto._payloads.packing import unpacked
from tenuto._worker.attempt import current_attempt
from tenuto._worker.failures import stand_in
from tenuto._worker.heartbeats import beating


def own_activities(app: Application, threads: Executor) -> list[Function]:
    @activity.defn(name=names.LAST_ATTEMPT)
    async def last_attempt(told: RawValue) -> RawValue:
        """It waits until the job has closed, so that a hook can enqueue its id again."""
        ending = Ending.of_value(told)
        found = await unless_gone(_last_attempt(app.connection.client, ending))
        return (ending.took or found or Took()).as_value()

    @activity.defn(name=names.ENDED)
    async def ended(name: str, told: RawValue, arguments: RawValue) -> None:
        def tell(hooks: Hooks) -> None:
            with app.framework.attempt_scope():
                try:
                    hooks.ended(ended_job(app, told, arguments, activity.payload_converter()))
                except StopIteration as error:  # No future can hold it.
                    raise stand_in(error) from None

        if hooks := hooks_with("ended", app).get(name):  # A deploy may have removed it.
            with beating(current_attempt.get()):
                loop = asyncio.get_running_loop()
                await loop.run_in_executor(threads, copy_context().run, tell, hooks)

    @activity.defn(name=names.KEEP)
    async def keep(told: RawValue) -> None:
        info = activity.info()
        with beating(current_attempt.get()):
            await kept.keep(app, Ending.of_value(told), info.task_queue, info.scheduled_time)

    @activity.defn(name=names.TERMS)
    async def terms(name: str) -> RawValue:
        """What a caller that knew the activity would have put in the plan."""
        options = app.registry.declared[name].options
        return JobPlan().with_terms(options, None).as_value()

    return [last_attempt, ended, keep, terms]


def ended_job(
    app: Application, told: RawValue, arguments: RawValue, converter: PayloadConverter
) -> Job:
    ending, payloads = Ending.of_value(told), list(unpacked(arguments.payload))
    record, named = app.registry.declared.get(ending.activity), None
    with suppress(Exception):  # The job may have failed just because they don't fit any more.
        if record and payloads:
            binding = record.binding(ending.parameters, len(payloads))
            named = binding.by_name(converter.from_payloads(payloads, binding.hints(len(payloads))))
    if named is None:
        named = {}
        with suppress(Exception):
            named = ending.parameters.by_name(converter.from_payloads(payloads))
    name, took = record.present_name if record else None, ending.took or Took()
    standing = {"attempt": took.attempt, "state": ending.state, "error": ending.error}
    return job_of(app, ending.id, name or ending.activity, named, **standing)


@dataclass(frozen=True, kw_only=True)
class JobBinding(Binding):
    """Gives an `on_failure` activity its `Job`, with the arguments in the types that they had."""

    app: Application

    def hints(self, count: int) -> list[Hint]:
        return [RawValue] * count

    def call(self, values: Sequence[Any]) -> tuple[Sequence[object], dict[str, object]]:
        return self.signature.split([self._job(values)])

    def by_name(self, values: Sequence[Any]) -> dict[str, object]:
        return super().by_name([self._job(values)])

    def _job(self, values: Sequence[RawValue]) -> Job:
        return ended_job(self.app, values[0], values[1], activity.payload_converter())


async def _last_attempt(sdk: Client, ending: Ending) -> Took | None:
    handle, kinds = (
        sdk.get_workflow_handle(ending.id, run_id=ending.run_id),
        WorkflowHistoryEventFilterType,
    )
    wanted = kinds.CLOSE_EVENT if ending.took else kinds.ALL_EVENT
    events = [
        e async for e in handle.fetch_history_events(wait_new_event=True, event_filter_type=wanted)
    ]
    if ending.took:
        return None
    if took := _in_the_history(events):
        return took
    # The history has an attempt only once it has ended.
    for pending in (await handle.describe()).raw_description.pending_activities:
        if pending.HasField("last_started_time"):
            return Took(pending.attempt, _seconds(pending.last_started_time, events[-1].event_time))
        return Took(pending.attempt - 1)
    return None


def _in_the_history(events: Sequence[HistoryEvent]) -> Took | None:
    calls = {
        each.event_id
        for each in events
        if (name := each.activity_task_scheduled_event_attributes.activity_type.name)
        and not name.startswith("tenuto.")
    }
    for each, end in itertools.pairwise(events):
        if (started := each.activity_task_started_event_attributes).scheduled_event_id in calls:
            was_refused = end.activity_task_failed_event_attributes.failure.application_failure_info
            if was_refused.type == names.EXPIRED:
                return Took(started.attempt - 1)
            return Took(started.attempt, _seconds(each.event_time, end.event_time))
    return None


def _seconds(first: Any, last: Any) -> float:
    length: timedelta = last.ToDatetime() - first.ToDatetime()
    return max(length.total_seconds(), 0)
