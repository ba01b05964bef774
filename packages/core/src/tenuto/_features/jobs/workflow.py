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
from temporalio.exceptions import ActivityError, FailureError, TimeoutType

from tenuto._base.generics import Options
from tenuto._definitions.headers import CallRules, sending
from tenuto._definitions.options import sdk_options
from tenuto._definitions.records import ActivityRecord
from tenuto._features.jobs import deadlines, names
from tenuto._features.jobs.endings import Ending, Took, follow, outcome_of
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.listeners import Listeners
from tenuto._features.jobs.many import ManyItems
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.jobs.timing import Timing
from tenuto._features.jobs.tried import Tried
from tenuto._features.limits.semaphores import Semaphore
from tenuto._features.maps.headers import Items, StoredOptions
from tenuto._features.maps.items import OWN_MAP
from tenuto._payloads.context.values import fixed_context, from_headers
from tenuto._sdk.declarations import redeclare_workflow
from tenuto._sdk.workflows import is_being_evicted
from tenuto._workflow.outbound import signal_headers

_MOMENT = timedelta(seconds=1)
_MOST_SERVED = 50


class _Call(NamedTuple):
    args: Sequence[RawValue]
    headers: Mapping[str, Payload]
    plan: JobPlan


@workflow.defn(sandboxed=False)
class JobWorkflow:
    record: ClassVar[ActivityRecord]
    listeners: ClassVar[Listeners]

    @workflow.init
    def __init__(self, *args: RawValue) -> None:
        self._args, self._headers = args, workflow.info().headers
        self._tried = Tried.read(self._headers)
        self._timing = Timing(JobPlan.read(self._headers), self._tried.waited)
        self._served = deque(self._plan.served, _MOST_SERVED)
        self._many = ManyItems(args)
        self._taken: _Call | None = None
        """The call that this run serves. A debounced one that comes later is for the next run."""
        self._began: datetime | None = None
        self._took: Took | None = None

    @workflow.run
    async def run(self, *args: RawValue) -> RawValue:
        try:
            result = await self._wait_and_work()
        except (FailureError, asyncio.CancelledError) as error:
            if is_being_evicted():
                raise
            has_run = bool(self._taken)
            await self._end(error)
            if has_run and isinstance(error, FailureError):
                self._run_again_if_called()
            raise
        await self._end(None)
        self._run_again_if_called()
        return result

    @workflow.signal(name=names.AGAIN)
    def again(self, *args: RawValue) -> None:
        headers = signal_headers.get()
        plan = JobPlan.read(headers)
        if self._plan.takes(plan, self.record.name) and plan.call_id not in self._served:
            self._served.extend(filter(None, [plan.call_id]))
            self._args, self._headers = args, headers
            self._timing.note_call(plan, is_for_this_run=not self._taken)

    @workflow.signal(name=names.MORE_ITEMS)
    def more_items(self, token: str, part: RawValue) -> None:
        if token == self._plan.parts_token:  # Any other is of a call that found this job running.
            self._many.parts.append(part)

    @workflow.signal(name=names.LOST_WORKER)
    def lost_worker(self) -> None:
        """A supervisor's note, which only `describe` reads."""

    @workflow.query(name=names.RESULTS)
    def results(self, first: int) -> RawValue:
        return self._many.page(first)

    @property
    def _plan(self) -> JobPlan:
        return self._timing.plan

    async def _wait_and_work(self) -> RawValue:
        await self._learn_the_terms()
        await self._timing.wait_for_its_time()
        while True:
            if not await self._timing.wait_for_quiet():
                self._continue()
            await self._learn_the_terms()
            lateness = self._timing.lateness
            async with AsyncExitStack() as held:
                await self._take_a_place(held)
                if not self._timing.quiet_in:  # A call may have come while it was in line.
                    with fixed_context(from_headers(self._take().headers)):
                        return await self._work(lateness)

    async def _learn_the_terms(self) -> None:
        """A local activity, so that the history keeps them if a deploy declares others."""
        if self._plan.is_by_name:
            found = await workflow.execute_local_activity(
                names.TERMS,
                self.record.name,
                result_type=RawValue,
                start_to_close_timeout=5 * _MOMENT,
            )
            self._timing.plan = self._plan.with_declared(JobPlan.of_value(found))

    async def _take_a_place(self, held: AsyncExitStack) -> None:
        """It gives up only once it has expired, which a debounced call may put off."""
        while self._plan.semaphore and not self._timing.has_expired:
            life = self._timing.life
            with suppress(TimeoutError):
                async with asyncio.timeout(life.total_seconds() + 0.001 if life else None):
                    await held.enter_async_context(Semaphore(*self._plan.semaphore))
                return

    def _take(self) -> _Call:
        if not self._taken:
            self._taken, self._timing.calls = _Call(self._args, self._headers, self._plan), None
        return self._taken

    async def _work(self, lateness: timedelta) -> RawValue:
        name, plan = str(self.record.name), self._plan
        options = plan.over(sdk_options(self.record.options)).given()
        if self._timing.has_expired:
            raise deadlines.expiry()
        is_late = workflow.unsafe.is_replaying() or deadlines.missed(options, lateness)
        if is_late and workflow.patched("tenuto-job-late-v1"):
            raise deadlines.timeout_of(name, options)
        key, _ = plan.semaphore or (None, 0)
        rules = dataclasses.replace(plan.rules, semaphore=key, expires_at=self._timing.expires_at)
        if not plan.many:
            rules = dataclasses.replace(rules, begin_by=deadlines.begin_by(options, lateness))
            return await self._run_one(
                rules, deadlines.shortened(options, lateness, self._timing.life)
            )
        rules = dataclasses.replace(rules, job=workflow.info().workflow_id)
        rows, self._began = await self._many.gather(plan.many), workflow.now()
        items = Items(name, StoredOptions.of(options), rules, plan.many, OWN_MAP)
        return await self._many.run(items, rows, self.record.signature.returns)

    async def _run_one(self, rules: CallRules, options: Options) -> RawValue:
        self._began = workflow.now()
        try:
            with sending(rules.as_headers() | self._tried.as_headers()):
                result: RawValue = await workflow.execute_activity(
                    str(self.record.name), args=self._args, result_type=RawValue, **options
                )
        except ActivityError as error:
            has_waited = getattr(error.cause, "type", None) is TimeoutType.SCHEDULE_TO_START
            if has_waited and rules.expires_at and rules.expires_at <= workflow.now() + _MOMENT:
                raise deadlines.expiry() from None
            raise
        if took := result.payload.metadata.pop(names.TOOK, None):
            self._took = Took.read({Took.KEY: Payload(data=took)})
        return result

    async def _end(self, error: BaseException | None) -> None:
        args, headers, plan = self._take()
        state, cause = outcome_of(error)
        took = self._took if self._began else Took()
        if self._began and not took and (plan.many or not (error or self.listeners.hooks)):
            took = Took(1, (workflow.now() - self._began).total_seconds())
        ending = Ending(
            workflow.info().workflow_id,
            workflow.info().run_id,
            str(self.record.present_name),
            state,
            cause,
            self._timing.lateness.total_seconds(),
            took,
            plan.options.summary,
            plan.rules.parameters,
            self.listeners.hooks,
            self.listeners.on_failure(self.record, plan) if state is JobState.FAILED else None,
            self.listeners.kept_for(error) if state is JobState.FAILED else None,
        )
        with fixed_context(from_headers(headers)):
            await follow(ending, [] if plan.many else args)

    def _run_again_if_called(self) -> None:
        task = asyncio.current_task()
        if self._timing.calls and not (task and task.cancelling()):
            self._continue()

    def _continue(self) -> NoReturn:
        plan = dataclasses.replace(self._plan, calls=self._timing.calls, served=[*self._served])
        with fixed_context(from_headers(self._headers)), sending(plan.as_headers()):
            workflow.continue_as_new(
                args=self._args, workflow=names.job_type(str(self.record.present_name))
            )


def job_class(record: ActivityRecord, listeners: Listeners) -> type:
    """The workflow whose type names that activity."""
    own = {"record": record, "listeners": listeners, "__module__": __name__}
    cls = type(JobWorkflow.__name__, (JobWorkflow,), own)
    redeclare_workflow(cls, JobWorkflow, names.job_type(str(record.name)), names.AGAIN)
    return cls
