"""A batch's run. Histories hold what this does, so change it only behind `workflow.patched`."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from typing import ClassVar

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from tenuto._base.durations import in_words
from tenuto._base.side_queues import apps_queue
from tenuto._definitions.options import AUTO_HEARTBEAT_TIMEOUT
from tenuto._features.batched.contents import COMPLETED, GOES_ON, LAST_SAVE, TELL_HOOKS
from tenuto._features.jobs import names
from tenuto._features.jobs.endings import TIME_FOR_A_HOOK, logger
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.timing import wait_for_a_worker
from tenuto._payloads.packing import unpacked
from tenuto._sdk.declarations import redeclare_workflow
from tenuto._sdk.workflows import is_being_evicted
from tenuto._worker.metrics import Series
from tenuto._workflow.blocks import wait_despite_cancellation


@workflow.defn(sandboxed=False)
class BatchOfJobs:
    activity: ClassVar[str]
    has_hooks: ClassVar[bool]

    @workflow.run
    async def run(self, jobs: RawValue) -> None:
        running = workflow.start_activity(
            names.RUN_BATCH,
            args=[jobs, wait_for_a_worker().total_seconds()],
            result_type=RawValue,
            task_queue=apps_queue(workflow.info().task_queue),
            start_to_close_timeout=timedelta(days=3650),  # It times each job itself.
            heartbeat_timeout=AUTO_HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=self.activity[:200],
        )
        try:
            await workflow.wait_condition(running.done)
        except asyncio.CancelledError:
            if is_being_evicted():
                raise
        ending = asyncio.create_task(self._end(jobs, running))
        await wait_despite_cancellation(ending.done)
        if ending.result():
            raise asyncio.CancelledError

    async def _end(self, jobs: RawValue, running: workflow.ActivityHandle[RawValue]) -> int:
        """Return how many jobs were cancelled."""
        outcomes = await (running if running.done() else _stop(running))
        count, told = len(unpacked(jobs.payload)), unpacked(outcomes.payload)
        if not (is_replaying := workflow.unsafe.is_replaying()):
            self._report(told, count - len(told))
        if (is_replaying or self.has_hooks) and workflow.patched("tenuto-batch-hooks-v1"):
            await workflow.execute_activity(
                TELL_HOOKS,
                args=[jobs, outcomes],
                start_to_close_timeout=TIME_FOR_A_HOOK + timedelta(seconds=count),
                heartbeat_timeout=AUTO_HEARTBEAT_TIMEOUT,
            )
        return count - len(told)

    def _report(self, outcomes: list[Payload], cancelled: int) -> None:
        age = (workflow.now() - workflow.info().start_time + wait_for_a_worker()).total_seconds()
        series, counts = Series(workflow.metric_meter(), "job"), Counter(o.data for o in outcomes)
        for _ in range(cancelled):
            series.note(self.activity, JobState.CANCELLED, age, None)
        logger.info(
            "Batch of %s %r ended after %s: %d completed, %d went on as jobs, %d were cancelled",
            self.activity,
            workflow.info().workflow_id,
            in_words(age),
            counts[COMPLETED.data],
            counts[GOES_ON.data],
            cancelled,
        )


async def _stop(running: workflow.ActivityHandle[RawValue]) -> RawValue:
    """Return the outcomes so far. The server forgets them if it cancels a call that waits."""
    saved: RawValue = await workflow.execute_local_activity(
        LAST_SAVE, result_type=RawValue, start_to_close_timeout=timedelta(seconds=8)
    )
    running.cancel()
    with suppress(ActivityError):
        return await running
    return saved


def batch_class(name: str, present_name: str, *, has_hooks: bool) -> type:
    """The workflow whose type names that activity."""
    own = {"activity": present_name, "has_hooks": has_hooks, "__module__": __name__}
    cls = type(BatchOfJobs.__name__, (BatchOfJobs,), own)
    redeclare_workflow(cls, BatchOfJobs, names.batch_type(name))
    return cls
