"""Dealing with what has failed: running it again, or discarding it."""

import uuid
from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass
from enum import Enum, auto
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
from tenuto._features.jobs.ids import is_cancelled
from tenuto._features.jobs.kept import FailedJob
from tenuto._features.jobs.retrying import IncompleteJobError, Rerun
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.states import has_expired, was_meant_to_fail
from tenuto._inspection import listings, selection, standalone
from tenuto._inspection.manual_calls import only_once
from tenuto._inspection.reports import Summary, status_in_words
from tenuto._inspection.resetting import reset_to_the_failed_step
from tenuto._inspection.selection import Selection

FAILED = ("failed", "timed out")
_STOPPED = ("terminated", "canceled", "expired")
FAILED_OR_STOPPED = (*FAILED, *_STOPPED)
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


class Outcome(Enum):
    JOB = auto()
    WORKFLOW = auto()
    REPLACED = auto()
    """A later job has done its work, so the failure has only been removed."""
    NOTHING = auto()
    """Someone else has dealt with it meanwhile."""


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
        if is_wanted and run.run_id not in found and await is_open_to_a_retry(sdk, run):
            found[run.run_id] = Failure(run.id, run.run_id)
    return [*found.values()]


async def is_open_to_a_retry(sdk: Client, run: Summary) -> bool:
    if await kept.is_settled(sdk, run.id, run.run_id):
        return False
    latest = await _latest(sdk, run.id)
    if not latest or latest.run_id != run.run_id:
        return False
    return isinstance(latest, DescribeActivityExecutionResponse) or not await was_meant_to_fail(
        sdk, latest
    )


async def retry(
    sdk: Client, id: str, statuses: Collection[str], *, despite_later_steps: bool = False
) -> Outcome:
    """Run the latest failure of that id again.

    It keeps its id, so that the server refuses a second retry at the same time.
    """
    latest = await _latest(sdk, id)
    status = await _status(sdk, latest) if latest else None
    refusal = TenutoError(f"{id!r} has not failed: it is {status}.")
    try:
        if latest and status in statuses:
            return await _retry_the_latest(sdk, latest, despite_later_steps)
    except IncompleteJobError as error:  # It may be a retry that was cut off.
        refusal = error
    async with aclosing(kept.all_of(sdk, id)) as jobs:
        async for job in jobs:
            if (outcome := await _retry_a_kept_job(sdk, job)) is not Outcome.NOTHING:
                return outcome
    if not latest:
        raise TenutoError(f"No job has the id {id!r}, and no workflow.")
    raise refusal


async def retry_run(
    sdk: Client, id: str, run_id: str, statuses: Collection[str], *, despite_later_steps: bool
) -> Outcome:
    """Retry the run that a page has shown, and no later one of its id."""
    if failure := await kept.find(sdk, id, run_id):
        return await _retry_a_kept_job(sdk, await FailedJob.of(failure))
    if (latest := await _latest(sdk, id)) and latest.run_id != run_id:
        raise TenutoError(f"{id!r} has been run again since, so nothing was done.")
    return await retry(sdk, id, statuses, despite_later_steps=despite_later_steps)


async def retry_one_of_many(sdk: Client, failure: Failure) -> Outcome:
    if failure.kept:
        return await _retry_a_kept_job(sdk, failure.kept)
    latest = await _latest(sdk, failure.id)
    if not latest or latest.run_id != failure.run_id:
        return Outcome.NOTHING
    return await _retry_the_latest(sdk, latest, despite_later_steps=False)


async def discard(sdk: Client, id: str, only: str | None = None) -> int:
    """Give up all failures of that id, or `only` that of one run, and return their number."""
    run_ids = {job.run_id async for job in kept.all_of(sdk, id)}
    latest = await _latest(sdk, id)
    has_failed = latest and await _status(sdk, latest) in FAILED
    if latest and has_failed and not await kept.is_settled(sdk, id, latest.run_id):
        run_ids.add(latest.run_id)
    run_ids &= {only} if only else run_ids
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


async def _retry_the_latest(sdk: Client, run: _Run, despite_later_steps: bool) -> Outcome:
    if isinstance(run, DescribeActivityExecutionResponse):
        await _retry_an_activity(sdk, run)
        return Outcome.JOB
    if not names.activity_of(run.workflow_type):
        await reset_to_the_failed_step(sdk, run, despite_later_steps=despite_later_steps)
        return Outcome.WORKFLOW
    rerun, reuse = await Rerun.of_closed(sdk, run), _Reuse.ALLOW_DUPLICATE_FAILED_ONLY
    run_id = await rerun.start(
        sdk, run.workflow_type, id=run.id, task_queue=run.task_queue, id_reuse_policy=reuse
    )
    await rerun.parts.send(sdk, run.id, run_id)
    await kept.settle(sdk, run.id, run.run_id, "retried")
    return Outcome.JOB


async def _retry_a_kept_job(sdk: Client, job: FailedJob) -> Outcome:
    # In this order: if the latest is another failure's retry, that has settled what it hides.
    latest = await unless_gone(sdk.get_workflow_handle(job.id).describe())
    if not (rerun := await kept.rerun_of(sdk, job)):
        return Outcome.NOTHING
    reuse, token = _Reuse.ALLOW_DUPLICATE_FAILED_ONLY, None
    if latest and latest.run_id != job.run_id:
        if outcome := await _left_to(sdk, latest, job, rerun):
            await kept.settle(sdk, job.id, job.run_id, "run again since")
            return outcome
        if not latest.close_time:
            raise TenutoError(f"Other work has the id {job.id!r} now. Retry when that has ended.")
        if names.activity_of(latest.workflow_type):
            await _settle_those_replaced_by(sdk, latest)
        # The id is open to any start then, so only the request's id tells a second retry.
        reuse, token = _Reuse.ALLOW_DUPLICATE, f"{job.run_id} {latest.run_id}"
    kind = names.job_type(job.name)
    with only_once(token):
        run_id = await rerun.start(
            sdk, kind, id=job.id, task_queue=job.task_queue, id_reuse_policy=reuse
        )
    await rerun.parts.send(sdk, job.id, run_id)
    await kept.settle(sdk, job.id, job.run_id, "retried")
    return Outcome.JOB


async def _settle_those_replaced_by(sdk: Client, later: WorkflowExecutionDescription) -> None:
    """Remove the failures whose work this run has done, before a retry takes its id."""
    if (await SentJob.of_run(sdk, later)).plan.rules.key:
        return  # It is a retry itself, and each of many would otherwise read all the others.
    async for job in kept.all_of(sdk, later.id):
        is_comparable = job.run_id != later.run_id and not job.obstacle
        rerun = await kept.rerun_of(sdk, job) if is_comparable else None
        if rerun and await _left_to(sdk, later, job, rerun) is Outcome.REPLACED:
            await kept.settle(sdk, job.id, job.run_id, "run again since")


async def _left_to(
    sdk: Client, later: WorkflowExecutionDescription, job: FailedJob, rerun: Rerun
) -> Outcome | None:
    """What a retry comes to if the later run under the job's id takes its place."""
    own = names.same_types(names.job_type(job.name), rerun.options["memo"])
    if not own & names.same_types(later.workflow_type, later.raw_info.memo.fields):
        return None
    sent = await SentJob.of_run(sdk, later)
    if rerun.has_started(sent) and sent.is_whole:
        return Outcome.NOTHING
    if rerun.has_started(sent) and not later.close_time:
        await rerun.send_missing_parts(sdk, later, sent)
        return Outcome.JOB
    is_stopped = await _status(sdk, later) in _STOPPED or is_cancelled(later)
    return Outcome.REPLACED if rerun.is_replaced_by(sent) and not is_stopped else None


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
