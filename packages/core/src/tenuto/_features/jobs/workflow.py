"""Histories hold what this does, so change it only behind `workflow.patched`."""

import asyncio
import dataclasses
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import datetime, timedelta
from typing import ClassVar, NamedTuple, NoReturn

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, TimeoutType

from tenuto._base.generics import Options
from tenuto._definitions.headers import CallRules, sending
from tenuto._definitions.options import sdk_options
from tenuto._definitions.records import ActivityRecord
from tenuto._features.jobs import deadlines, names
from tenuto._features.jobs.endings import Ending, Took, follow, outcome_of
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.listeners import Listeners
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.limits.semaphores import Semaphore
from tenuto._features.maps.headers import Items, Many, StoredOptions
from tenuto._features.maps.items import OWN_MAP, is_failure, value_of
from tenuto._features.maps.workflow import run_items
from tenuto._payloads.context.values import fixed_context, from_headers
from tenuto._payloads.packing import PART_BYTES, Item, in_parts, pack_items, packed, unpack_items
from tenuto._sdk.declarations import redeclare_workflow
from tenuto._sdk.workflows import is_being_evicted
from tenuto._workflow.outbound import signal_headers

_PATIENCE_FOR_ITEMS = timedelta(hours=1)
_MOMENT = timedelta(seconds=1)
_MOST_SERVED = 50
_LONG_HISTORY = 2000
_LARGE_HISTORY = 5_000_000


class _Call(NamedTuple):
    """The call that a run serves. A debounced one that comes later is for the next run."""

    args: Sequence[RawValue]
    headers: Mapping[str, Payload]
    plan: JobPlan


@workflow.defn(sandboxed=False)
class JobWorkflow:
    record: ClassVar[ActivityRecord]
    listeners: ClassVar[Listeners]

    @workflow.init
    def __init__(self, *args: RawValue) -> None:
        self._args = args
        self._headers = workflow.info().headers
        self._plan = JobPlan.read(self._headers)
        self._calls = self._plan.calls
        """The times of the first and the last debounced call that no run has served."""
        self._served = deque(self._plan.served, _MOST_SERVED)
        self._parts = list(args)
        self._outcomes: list[Payload] = []
        info = workflow.info()
        self._enqueued = self._due = workflow.now() - (info.start_time - info.workflow_start_time)
        self._taken: _Call | None = None
        self._began: datetime | None = None
        self._took: Took | None = None

    @workflow.run
    async def run(self, *args: RawValue) -> RawValue:
        try:
            result = await self._wait_and_work()
        except (FailureError, asyncio.CancelledError) as error:
            if is_being_evicted():
                raise
            await self._end(error)
            if self._taken and isinstance(error, FailureError):
                self._run_again_if_called()
            raise
        await self._end(None)
        self._run_again_if_called()
        return result

    async def _wait_and_work(self) -> RawValue:
        await self._wait_for_its_time()
        while True:
            await self._learn_the_terms()
            lateness = workflow.now() - self._due
            async with AsyncExitStack() as held:
                await self._take_a_place(held)
                if not self._quiet_in():  # A call may have come while it was in line.
                    with fixed_context(from_headers(self._take().headers)):
                        return await self._work(lateness)
            await self._wait_for_quiet()

    def _take(self) -> _Call:
        if not self._taken:
            self._taken, self._calls = _Call(self._args, self._headers, self._plan), None
        return self._taken

    async def _work(self, lateness: timedelta) -> RawValue:
        if self._has_expired():
            raise deadlines.expiry()
        if many := self._plan.many:
            return await self._run_many(many)
        is_late = workflow.unsafe.is_replaying() or deadlines.missed(self._options, lateness)
        if is_late and workflow.patched("tenuto-job-late-v1"):
            raise deadlines.timeout_of(str(self.record.name), self._options)
        return await self._run_one(lateness)

    async def _end(self, error: BaseException | None) -> None:
        (args, headers, plan), info = (
            self._taken or _Call(self._args, self._headers, self._plan),
            workflow.info(),
        )
        state, cause = outcome_of(error)
        took = self._took if self._began else Took()
        if self._began and not took and (plan.many or not (error or self.listeners.hooks)):
            took = Took(1, (workflow.now() - self._began).total_seconds())
        ending = Ending(
            info.workflow_id,
            info.run_id,
            str(self.record.present_name),
            state,
            cause,
            (workflow.now() - self._due).total_seconds(),
            took,
            plan.options.summary,
            plan.rules.parameters,
            self.listeners.hooks,
            self.listeners.on_failure(self.record, plan) if state is JobState.FAILED else None,
        )
        is_heard = ending.hooks or ending.on_failure
        arguments = [each.payload for each in args] if is_heard and not plan.many else []
        with fixed_context(from_headers(headers)):
            await follow(ending, RawValue(packed(arguments)))

    @workflow.signal(name=names.AGAIN)
    def again(self, *args: RawValue) -> None:
        headers, now = signal_headers.get(), workflow.now()
        plan = JobPlan.read(headers)
        if self._plan.takes(plan, self.record.name) and plan.call_id not in self._served:
            self._served.extend(filter(None, [plan.call_id]))
            self._args, self._headers, self._plan = args, headers, plan
            self._calls = (self._calls[0] if self._calls else now, now)
            if not self._taken:
                self._enqueued, self._due = now, now + self._quiet_in()

    @workflow.signal(name=names.MORE_ITEMS)
    def more_items(self, token: str, part: RawValue) -> None:
        if token == self._plan.parts_token:  # Any other is of a call that found this job running.
            self._parts.append(part)

    @workflow.query(name=names.RESULTS)
    def results(self, first: int) -> RawValue:
        rest = ([each] for each in self._outcomes[first:])
        return RawValue(pack_items(next(in_parts(rest, 50_000, PART_BYTES), ())))

    async def _learn_the_terms(self) -> None:
        """A local activity, so that the history keeps them if a deploy declares others."""
        if self._plan.is_by_name:
            found = await workflow.execute_local_activity(
                names.TERMS,
                self.record.name,
                result_type=RawValue,
                start_to_close_timeout=5 * _MOMENT,
            )
            plan, terms = self._plan, JobPlan.of_value(found)
            expires_at = plan.rules.expires_at or terms.rules.expires_at
            self._plan = dataclasses.replace(
                plan,
                is_by_name=False,
                semaphore=terms.semaphore,
                expires=terms.expires,
                rules=dataclasses.replace(plan.rules, expires_at=expires_at),
            )

    async def _wait_for_its_time(self) -> None:
        await self._learn_the_terms()
        plan = self._plan  # It may have waited for a worker already.
        due = plan.start_at or self._enqueued + (plan.start_delay or timedelta(0))
        self._due = self._due if self._calls else max(self._due, due)
        if (left := self._before_expiry(due) - workflow.now()) > timedelta(0):
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self._calls), timeout=left)
        await self._wait_for_quiet()

    async def _wait_for_quiet(self) -> None:
        while left := self._quiet_in():
            self._due = workflow.now() + left
            await self._wait_until(self._due)
            if _has_a_long_history():
                self._continue()
        self._due = min(self._due, workflow.now())

    async def _take_a_place(self, held: AsyncExitStack) -> None:
        if not self._plan.semaphore or self._has_expired():
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(None if self._life is None else self._life.total_seconds()):
                await held.enter_async_context(Semaphore(*self._plan.semaphore))
            return
        self._take()
        raise deadlines.expiry()

    @property
    def _expires_at(self) -> datetime | None:
        if self._plan.rules.expires_at or self._plan.expires is None:
            return self._plan.rules.expires_at
        return self._enqueued + self._plan.expires

    @property
    def _life(self) -> timedelta | None:
        return self._expires_at - workflow.now() if self._expires_at else None

    def _has_expired(self) -> bool:
        return self._life is not None and self._life <= timedelta(0)

    def _before_expiry(self, time: datetime) -> datetime:
        return min(time, self._expires_at or time)

    async def _wait_until(self, due: datetime) -> None:
        """A call that makes it due later sets no new timer, which keeps the history short."""
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: _has_a_long_history() or workflow.now() + self._quiet_in() < due,
                timeout=due - workflow.now(),
            )

    def _quiet_in(self) -> timedelta:
        if not self._calls:
            return timedelta(0)
        first, last = self._calls
        due, most = last + (self._plan.debounce or timedelta(0)), self._plan.max_wait
        due = self._before_expiry(due if most is None else min(due, first + most))
        return max(due - workflow.now(), timedelta(0))

    def _run_again_if_called(self) -> None:
        task = asyncio.current_task()
        if self._calls and not (task and task.cancelling()):
            self._continue()

    def _continue(self) -> NoReturn:
        plan = dataclasses.replace(self._plan, calls=self._calls, served=[*self._served])
        with fixed_context(from_headers(self._headers)), sending(plan.as_headers()):
            workflow.continue_as_new(
                args=self._args, workflow=names.job_type(str(self.record.present_name))
            )

    @property
    def _options(self) -> Options:
        return self._plan.over(sdk_options(self.record.options)).given()

    @property
    def _rules(self) -> CallRules:
        key, _ = self._plan.semaphore or (None, 0)
        return dataclasses.replace(self._plan.rules, semaphore=key, expires_at=self._expires_at)

    async def _run_one(self, lateness: timedelta) -> RawValue:
        self._began, expires_at = workflow.now(), self._expires_at
        options = deadlines.shortened(self._options, lateness, self._life)
        try:
            with sending(self._rules.as_headers()):
                result: RawValue = await workflow.execute_activity(
                    str(self.record.name), args=self._args, result_type=RawValue, **options
                )
        except ActivityError as error:
            has_waited = getattr(error.cause, "type", None) is TimeoutType.SCHEDULE_TO_START
            if has_waited and expires_at and expires_at <= workflow.now() + _MOMENT:
                raise deadlines.expiry() from None
            raise
        if took := result.payload.metadata.pop(names.TOOK, None):
            self._took = Took.read({Took.KEY: Payload(data=took)})
        return result

    async def _run_many(self, many: Many) -> RawValue:
        name, converter = str(self.record.name), workflow.payload_converter()
        values: list[object] = [None] * many.count
        self._outcomes = [Payload()] * many.count

        size = failures = unreadable = 0

        def take(index: int, outcome: Payload) -> None:
            nonlocal size, failures, unreadable
            self._outcomes[index] = outcome
            # A size is only estimated, since writing too many at once would block the worker.
            size, failures = size + len(outcome.data) + 5, failures + is_failure(outcome)
            try:
                values[index] = value_of(outcome, self.record.signature.returns, converter)
            except Exception:  # As with a single job, that is for the reader to hear of.
                unreadable += 1

        rules = dataclasses.replace(self._rules, job=workflow.info().workflow_id)
        items = Items(name, StoredOptions.of(self._options), rules, many, OWN_MAP)
        all_items, self._began = await self._all_items(many), workflow.now()
        await run_items(items, all_items, take, items_at_a_time=50_000)
        if not (failures or unreadable) and size < PART_BYTES:
            return RawValue(converter.to_payloads([values])[0])
        return RawValue(names.paged(many.count, failures, many.return_exceptions))

    async def _all_items(self, many: Many) -> Sequence[Item]:
        items: list[Item] = []
        while len(items) < many.count:
            try:
                if not self._parts:
                    await workflow.wait_condition(
                        lambda: bool(self._parts), timeout=_PATIENCE_FOR_ITEMS
                    )
            except TimeoutError:
                raise ApplicationError(
                    f"Its caller sent only {len(items):,} of {many.count:,} items, so none has run."
                ) from None
            items += unpack_items(self._parts.pop(0).payload, many.arity)
        return items


def _has_a_long_history() -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > _LONG_HISTORY
        or info.get_current_history_size() > _LARGE_HISTORY
    )


def job_class(record: ActivityRecord, listeners: Listeners) -> type:
    """The workflow whose type names that activity."""
    own = {"record": record, "listeners": listeners, "__module__": __name__}
    cls = type(JobWorkflow.__name__, (JobWorkflow,), own)
    redeclare_workflow(cls, JobWorkflow, names.job_type(str(record.name)), raw_signal=names.AGAIN)
    return cls
