"""Keeping a failed job past the namespace's retention. docs/formats.md states the format.

Retention begins when a run closes. So each failure is an open run whose start is delayed for longer
than it is kept: the server counts it, and gives no worker a task for it.
"""

import dataclasses
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
)
from temporalio.common import RawValue
from temporalio.exceptions import WorkflowAlreadyStartedError

from tenuto._app.application import Application
from tenuto._app.resting import resting
from tenuto._app.rpc_errors import reaches, unless_gone
from tenuto._app.visibility import by_id, quoted
from tenuto._base.errors import ConfigurationError, PayloadTooLargeError, TenutoError
from tenuto._base.side_queues import failures_queue
from tenuto._definitions.headers import Header
from tenuto._features.jobs import names
from tenuto._features.jobs.endings import Ending
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.jobs.retrying import IncompleteJobError, Rerun
from tenuto._features.jobs.sent import SentJob
from tenuto._features.maps.items import MAP_PART, owner_of_part
from tenuto._payloads.context.values import fixed_context, passed_on_context

ARE_KEPT = f"WorkflowType = {quoted(names.KEPT)} AND ExecutionStatus = 'Running'"


@dataclass(frozen=True)
class FailedJob(Header):
    """A job that has failed for good, and that nobody has dealt with."""

    KEY = names.KEPT_MEMO

    id: str
    run_id: str
    name: str
    """The activity's name."""
    cause: str
    attempts: int
    failed: datetime
    task_queue: str
    obstacle: str | None = None
    """Why the job can't be retried, if it can't."""

    @classmethod
    async def of(cls, kept: WorkflowExecution) -> "FailedJob":
        """Without the key to its memo, it can still be listed and discarded."""
        try:
            return cls.of_value(await kept.memo_value(cls.KEY, type_hint=RawValue))
        except ConfigurationError as error:
            id, _, run_id = kept.id.rpartition(names.kept_id("", ""))
            name = kept.task_queue.partition(failures_queue("", ""))[2]
            return cls(
                id, run_id, name, str(error), 0, kept.start_time, kept.task_queue, str(error)
            )


async def keep(app: Application, ending: Ending, queue: str, failed: datetime) -> None:
    """Keep the job that has ended so. A repeat finishes what an earlier call has begun."""
    sdk, attempts = app.connection.client, ending.took.attempt if ending.took else 0
    job = FailedJob(
        ending.id, ending.run_id, ending.activity, ending.error or "", attempts, failed, queue
    )
    run = await unless_gone(sdk.get_workflow_handle(job.id, run_id=job.run_id).describe())
    if run and run.status is WorkflowExecutionStatus.CONTINUED_AS_NEW:
        return  # A later debounced call has taken its place.
    rerun = Rerun(JobPlan(), dict(passed_on_context()), [], {"memo": {}})
    obstacle: str | None = f"The history of {job.id!r} was gone before it could be kept."
    try:
        if run:
            rerun, obstacle = await Rerun.of_closed(sdk, run), None
    except (IncompleteJobError, PayloadTooLargeError) as error:
        obstacle = str(error)
    id = names.kept_id(job.id, job.run_id)
    try:
        await rerun.start(
            sdk,
            names.KEPT,
            id=id,
            task_queue=failures_queue(app.settings.task_queue, job.name),
            memo={job.KEY: dataclasses.replace(job, obstacle=obstacle).as_value()},
            **resting(ending.kept_for or timedelta(0)),
        )
    except WorkflowAlreadyStartedError:
        if kept := await find(sdk, job.id, job.run_id):
            await rerun.send_missing_parts(sdk, kept, await SentJob.of_run(sdk, kept))
    else:
        await rerun.parts.send(sdk, id, None)


async def find(sdk: Client, id: str, run_id: str) -> WorkflowExecutionDescription | None:
    """The run that keeps that failure, unless it has been dealt with."""
    kept = await unless_gone(sdk.get_workflow_handle(names.kept_id(id, run_id)).describe())
    return kept if kept and not kept.close_time and _is_a_failure(kept) else None


async def all_of(sdk: Client, id: str) -> AsyncGenerator[FailedJob, None]:
    """The kept failures of the jobs that have had this id, the latest first."""
    async for each in sdk.list_workflows(query_for(id)):
        job = await FailedJob.of(each) if _is_a_failure(each) else None
        if job and job.id == id and await find(sdk, id, job.run_id):  # The list lags.
            yield job


def query_for(id: str) -> str:
    return f"{ARE_KEPT} AND {by_id(names.kept_id(id, ''), prefix=True)}"


async def settle(sdk: Client, id: str, run_id: str, reason: str) -> None:
    """Mark a failed run as dealt with. If it has not been kept yet, it never will be."""
    handle = sdk.get_workflow_handle(names.kept_id(id, run_id))
    if not await reaches(handle.terminate(reason=reason)):
        with suppress(WorkflowAlreadyStartedError), fixed_context({}):
            await sdk.start_workflow(
                names.KEPT,
                id=handle.id,
                task_queue=failures_queue("", ""),
                **resting(timedelta(minutes=1)),
            )
        await reaches(handle.terminate(reason=reason))


async def is_settled(sdk: Client, id: str, run_id: str) -> bool:
    kept = await unless_gone(sdk.get_workflow_handle(names.kept_id(id, run_id)).describe())
    return bool(kept and kept.close_time)


async def rerun_of(sdk: Client, job: FailedJob) -> Rerun | None:
    """What a retry starts, or None if the job has been dealt with."""
    if not (kept := await find(sdk, job.id, job.run_id)):
        return None
    if job.obstacle:
        raise TenutoError(job.obstacle)
    return await Rerun.of_kept(sdk, job.id, kept)


def _is_a_failure(run: WorkflowExecution) -> bool:
    return names.KEPT_MEMO in run.raw_info.memo.fields


async def may_be_retried(sdk: Client, id: str, run: WorkflowExecution | None) -> bool:
    """Whether a retry may yet ask for what a run's attempts have committed under their keys."""
    if run and run.workflow_type == MAP_PART and run.parent_id:
        parent = sdk.get_workflow_handle(run.parent_id, run_id=run.parent_run_id)
        run = await unless_gone(parent.describe())
    if run is None:
        return bool((await sdk.count_workflows(query_for(owner_of_part(id)))).count)
    ends_well = (WorkflowExecutionStatus.COMPLETED, WorkflowExecutionStatus.CONTINUED_AS_NEW)
    is_a_job = bool(names.activity_of(run.workflow_type))
    return run.status not in ends_well if is_a_job else run.status is WorkflowExecutionStatus.FAILED
