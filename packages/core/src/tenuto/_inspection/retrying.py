"""Dealing with what has failed: running it again, or discarding it."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

from temporalio.api.enums.v1 import ActivityIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    DescribeActivityExecutionResponse,
    StartActivityExecutionRequest,
)
from temporalio.client import ActivityExecutionStatus, Client, WorkflowExecutionDescription
from temporalio.common import WorkflowIDReusePolicy

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import TenutoError
from tenuto._features.jobs import kept, names
from tenuto._features.jobs.kept import FailedJob
from tenuto._features.jobs.retrying import Rerun
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.states import has_expired
from tenuto._inspection import listings, selection, standalone
from tenuto._inspection.manual_calls import only_once
from tenuto._inspection.reports import Summary, status_in_words
from tenuto._inspection.resetting import reset_to_the_failed_step
from tenuto._inspection.selection import Selection

FAILED = ("failed", "timed out")
FAILED_OR_STOPPED = (*FAILED, "terminated", "canceled", "expired")
"""The statuses that a retry by id accepts. A stopped job is never retried in bulk."""
_Reuse = WorkflowIDReusePolicy
_Run: TypeAlias = WorkflowExecutionDescription | DescribeActivityExecutionResponse
_KEPT = (
    "activity_id",
    "activity_type",
    "schedule_to_close_timeout",
    "schedule_to_start_timeout",
    "start_to_close_timeout",
    "heartbeat_timeout",
    "retry_policy",
    "search_attributes",
    "header",
    "user_metadata",
    "priority",
)


@dataclass(frozen=True)
class Failure:
    """A failed run, for a change of many."""

    id: str
    run_id: str
    kept: FailedJob | None = None


async def failures_in(chosen: Selection) -> list[Failure]:
    """The kept failures, and the failed runs that have none and have not been dealt with.

    Workflows count only if their type is named.
    """
    sdk = chosen.app.connection.client
    found = {job.run_id: Failure(job.id, job.run_id, job) async for job in chosen.failures()}
    if chosen.cause:
        return [*found.values()]
    async for run in listings.chosen_runs(chosen, selection.FAILED, diagnosing=False):
        is_wanted = run.job or run.is_standalone or run.workflow in chosen.types
        if is_wanted and run.run_id not in found and await _is_open_to_a_retry(sdk, run):
            found[run.run_id] = Failure(run.id, run.run_id)
    return [*found.values()]


async def _is_open_to_a_retry(sdk: Client, run: Summary) -> bool:
    if await kept.is_settled(sdk, run.id, run.run_id):
        return False
    latest = await _latest(sdk, run.id)
    return bool(latest and latest.run_id == run.run_id and await _status(sdk, latest) in FAILED)


async def retry(
    sdk: Client, id: str, statuses: Collection[str], *, despite_later_steps: bool = False
) -> bool:
    """Run the latest failure of that id again. Returns whether that is a job's.

    It keeps its id, so that the server refuses a second retry at the same time.
    """
    latest = await _latest(sdk, id)
    status = await _status(sdk, latest) if latest else None
    if latest and status in statuses:
        return await _retry_the_latest(sdk, latest, despite_later_steps)
    async for job in kept.all_of(sdk, id):
        if await _retry_a_kept_job(sdk, job):
            return True
    if not latest:
        raise TenutoError(f"No job has the id {id!r}, and no workflow.")
    raise TenutoError(f"{id!r} has not failed: it is {status}.")


async def retry_one_of_many(sdk: Client, failure: Failure) -> bool:
    """Returns False if it has been dealt with meanwhile."""
    if failure.kept:
        return await _retry_a_kept_job(sdk, failure.kept)
    latest = await _latest(sdk, failure.id)
    if not latest or latest.run_id != failure.run_id:
        return False
    await _retry_the_latest(sdk, latest, despite_later_steps=False)
    return True


async def discard(sdk: Client, id: str) -> int:
    """Give up all failures of that id, and return their number."""
    run_ids = {job.run_id async for job in kept.all_of(sdk, id)}
    latest = await _latest(sdk, id)
    has_failed = latest and await _status(sdk, latest) in FAILED
    if latest and has_failed and not await kept.is_settled(sdk, id, latest.run_id):
        run_ids.add(latest.run_id)
    if not run_ids:
        raise TenutoError(f"{id!r} has no failure that is still to be dealt with.")
    for run_id in run_ids:
        await kept.settle(sdk, id, run_id, "discarded")
    return len(run_ids)


async def discard_one_of_many(sdk: Client, failure: Failure) -> bool:
    if await kept.is_settled(sdk, failure.id, failure.run_id):
        return False
    await kept.settle(sdk, failure.id, failure.run_id, "discarded")
    return True


async def _latest(sdk: Client, id: str) -> _Run | None:
    return await unless_gone(sdk.get_workflow_handle(id).describe()) or await standalone.find(
        sdk, id
    )


async def _status(sdk: Client, run: _Run) -> str:
    if isinstance(run, DescribeActivityExecutionResponse):
        return status_in_words(ActivityExecutionStatus(run.info.status))
    status = status_in_words(run.status)
    is_a_failed_job = status == "failed" and names.activity_of(run.workflow_type)
    return "expired" if is_a_failed_job and await has_expired(sdk, run) else status


async def _retry_the_latest(sdk: Client, run: _Run, despite_later_steps: bool) -> bool:
    if isinstance(run, DescribeActivityExecutionResponse):
        await _retry_an_activity(sdk, run)
        return True
    if not names.activity_of(run.workflow_type):
        await reset_to_the_failed_step(sdk, run, despite_later_steps=despite_later_steps)
        return False
    rerun, reuse = await Rerun.of_closed(sdk, run), _Reuse.ALLOW_DUPLICATE_FAILED_ONLY
    run_id = await rerun.start(
        sdk, run.workflow_type, id=run.id, task_queue=run.task_queue, id_reuse_policy=reuse
    )
    await rerun.parts.send(sdk, run.id, run_id)
    await kept.settle(sdk, run.id, run.run_id, "retried")
    return True


async def _retry_a_kept_job(sdk: Client, job: FailedJob) -> bool:
    """Returns False if it has been dealt with, as by a later job with its id and arguments."""
    if not (rerun := await kept.rerun_of(sdk, job)):
        return False
    latest = await unless_gone(sdk.get_workflow_handle(job.id).describe())
    reuse, token = _Reuse.ALLOW_DUPLICATE_FAILED_ONLY, None
    if latest and latest.run_id != job.run_id:
        is_a_job = names.activity_of(latest.workflow_type)
        if is_a_job and rerun.repeats(await SentJob.of_run(sdk, latest)):
            await kept.settle(sdk, job.id, job.run_id, "run again since")
            return False
        if not latest.close_time:
            raise TenutoError(f"Other work has the id {job.id!r} now. Retry when that has ended.")
        # The id is open to any start then, so only the request's id tells a second retry.
        reuse, token = _Reuse.ALLOW_DUPLICATE, job.run_id
    kind = names.job_type(job.name)
    with only_once(token):
        run_id = await rerun.start(
            sdk, kind, id=job.id, task_queue=job.task_queue, id_reuse_policy=reuse
        )
    await rerun.parts.send(sdk, job.id, run_id)
    await kept.settle(sdk, job.id, job.run_id, "retried")
    return True


async def _retry_an_activity(sdk: Client, found: DescribeActivityExecutionResponse) -> None:
    request = StartActivityExecutionRequest(
        namespace=sdk.namespace,
        identity=sdk.identity,
        request_id=str(uuid.uuid4()),
        input=found.input,
        id_reuse_policy=ActivityIdReusePolicy.ACTIVITY_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY,
        **{field.name: value for field, value in found.info.ListFields() if field.name in _KEPT},
    )
    request.task_queue.name = found.info.task_queue
    await sdk.workflow_service.start_activity_execution(request, retry=True)
