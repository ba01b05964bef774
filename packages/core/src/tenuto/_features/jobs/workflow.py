"""Histories hold what this does, so change it only behind `workflow.patched`."""

import asyncio
import dataclasses
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from typing import ClassVar, NoReturn

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from tenuto._base.generics import Options
from tenuto._definitions.headers import CallRules, sending
from tenuto._definitions.options import sdk_options
from tenuto._definitions.records import ActivityRecord
from tenuto._features.jobs import names
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.limits.semaphores import Semaphore
from tenuto._features.maps.headers import Items, Many, StoredOptions
from tenuto._features.maps.items import OWN_MAP, is_failure, value_of
from tenuto._features.maps.workflow import run_items
from tenuto._payloads.context.values import fixed_context, from_headers
from tenuto._payloads.packing import PART_BYTES, Item, in_parts, pack_items, unpack_items
from tenuto._sdk.declarations import redeclare_workflow
from tenuto._workflow.outbound import signal_headers

_PATIENCE_FOR_ITEMS = timedelta(hours=1)
_MOST_SERVED = 50
_LONG_HISTORY = 2000
_LARGE_HISTORY = 5_000_000


@workflow.defn(sandboxed=False)
class Job:
    record: ClassVar[ActivityRecord]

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

    @workflow.run
    async def run(self, *args: RawValue) -> RawValue:
        await self._wait_for_its_time()
        has_run = False
        try:
            while not has_run:
                semaphore = self._plan.semaphore
                async with Semaphore(*semaphore) if semaphore else nullcontext():
                    if not self._quiet_in():  # A call may have come while it was in line.
                        has_run, many, self._calls = True, self._plan.many, None
                        with fixed_context(from_headers(self._headers)):
                            result = await (self._run_many(many) if many else self._run_one())
                if not has_run:
                    await self._wait_for_quiet()
        except FailureError:
            if has_run:
                self._run_again_if_called()
            raise
        self._run_again_if_called()
        return result

    @workflow.signal(name=names.AGAIN)
    def again(self, *args: RawValue) -> None:
        headers, now = signal_headers.get(), workflow.now()
        plan = JobPlan.read(headers)
        if self._plan.takes(plan, self.record.name) and plan.call_id not in self._served:
            self._served.extend(filter(None, [plan.call_id]))
            self._args, self._headers, self._plan = args, headers, plan
            self._calls = (self._calls[0] if self._calls else now, now)

    @workflow.signal(name=names.MORE_ITEMS)
    def more_items(self, token: str, part: RawValue) -> None:
        if token == self._plan.parts_token:  # Any other is of a call that found this job running.
            self._parts.append(part)

    @workflow.query(name=names.RESULTS)
    def results(self, first: int) -> RawValue:
        rest = ([each] for each in self._outcomes[first:])
        return RawValue(pack_items(next(in_parts(rest, 50_000, PART_BYTES), ())))

    async def _wait_for_its_time(self) -> None:
        info, plan, left = workflow.info(), self._plan, timedelta(0)
        if plan.start_at:
            left = plan.start_at - workflow.now()
        elif plan.start_delay:  # It may have waited for a worker already.
            left = plan.start_delay - (info.start_time - info.workflow_start_time)
        if left > timedelta(0):
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self._calls), timeout=left)
        await self._wait_for_quiet()

    async def _wait_for_quiet(self) -> None:
        while left := self._quiet_in():
            await self._wait_until(workflow.now() + left)
            if _has_a_long_history():
                self._continue()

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
        return max((due if most is None else min(due, first + most)) - workflow.now(), timedelta(0))

    def _run_again_if_called(self) -> None:
        task = asyncio.current_task()
        if self._calls and not (task and task.cancelling()):
            self._continue()

    def _continue(self) -> NoReturn:
        plan = dataclasses.replace(self._plan, calls=self._calls, served=[*self._served])
        with fixed_context(from_headers(self._headers)), sending(plan.as_headers()):
            workflow.continue_as_new(args=self._args)

    @property
    def _options(self) -> Options:
        return self._plan.over(sdk_options(self.record.options)).given()

    @property
    def _rules(self) -> CallRules:
        key, _ = self._plan.semaphore or (None, 0)
        return dataclasses.replace(self._plan.rules, semaphore=key)

    async def _run_one(self) -> RawValue:
        with sending(self._rules.as_headers()):
            result: RawValue = await workflow.execute_activity(
                str(self.record.name), args=self._args, result_type=RawValue, **self._options
            )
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

        items = Items(name, StoredOptions.of(self._options), self._rules, many, OWN_MAP)
        await run_items(items, await self._all_items(many), take, items_at_a_time=50_000)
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


def job_class(record: ActivityRecord) -> type:
    """The workflow whose type names that activity."""
    cls = type(Job.__name__, (Job,), {"record": record, "__module__": __name__})
    redeclare_workflow(cls, Job, names.job_type(str(record.name)), raw_signal=names.AGAIN)
    return cls
