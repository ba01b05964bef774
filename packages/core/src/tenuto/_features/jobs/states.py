"""Where a job is in its life, from what the server has."""

from typing import Literal

from temporalio.api.enums.v1 import ApplicationErrorCategory, PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowHistoryEventFilterType,
)

from tenuto._app.application import Application
from tenuto._features.jobs import names
from tenuto._features.jobs.job import JobState
from tenuto._features.limits.pauses import is_paused
from tenuto._features.maps.items import BATCH

_CLOSED = {
    WorkflowExecutionStatus.COMPLETED: JobState.COMPLETED,
    WorkflowExecutionStatus.CANCELED: JobState.CANCELLED,
    WorkflowExecutionStatus.TERMINATED: JobState.TERMINATED,
    WorkflowExecutionStatus.TIMED_OUT: JobState.FAILED,
    WorkflowExecutionStatus.CONTINUED_AS_NEW: JobState.WAITING,
}
_BEGUN = (
    PendingActivityState.PENDING_ACTIVITY_STATE_STARTED,
    PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED,
    PendingActivityState.PENDING_ACTIVITY_STATE_PAUSE_REQUESTED,
)


async def state_of(app: Application, run: WorkflowExecutionDescription) -> JobState:
    """An open workflow that is no job is always running."""
    sdk = app.connection.client
    if run.status in _CLOSED:
        return _CLOSED[run.status]
    if run.status is WorkflowExecutionStatus.FAILED:
        return JobState.EXPIRED if await has_expired(sdk, run) else JobState.FAILED
    if not (activity := names.activity_of(run.workflow_type)):
        return JobState.RUNNING
    raw = run.raw_description
    calls = [
        each for each in raw.pending_activities if each.activity_type.name in (activity, BATCH)
    ]
    if raw.pending_children or any(each.state in _BEGUN for each in calls):
        return JobState.RUNNING
    if any(each.paused for each in calls) or (calls and await is_paused(app, activity)):
        return JobState.PAUSED
    if any(each.attempt > 1 for each in calls):
        return JobState.RETRYING
    is_one_call = calls and names.MANY not in run.raw_info.memo.fields
    return JobState.RUNNING if not is_one_call and await _has_begun(sdk, run) else JobState.WAITING


async def has_expired(sdk: Client, run: WorkflowExecution) -> bool:
    return verdict_of(await failure_of(sdk, run)) == "expired"


async def was_meant_to_fail(sdk: Client, run: WorkflowExecution) -> bool:
    """True of a refusal and of an expiry, which need nobody's attention."""
    return verdict_of(await failure_of(sdk, run)) != "failed"


async def failure_of(sdk: Client, run: WorkflowExecution) -> Failure:
    """What has failed a closed run."""
    handle = sdk.get_workflow_handle(run.id, run_id=run.run_id)
    closing = WorkflowHistoryEventFilterType.CLOSE_EVENT
    event = await anext(handle.fetch_history_events(event_filter_type=closing), HistoryEvent())
    return event.workflow_execution_failed_event_attributes.failure


def verdict_of(failure: Failure) -> Literal["failed", "refused", "expired"]:
    """The first error of the app's or Tenuto's own in the chain decides."""
    while failure.HasField("cause") and not failure.HasField("application_failure_info"):
        failure = failure.cause
    error = failure.application_failure_info
    if error.type == names.EXPIRED:
        return "expired"
    is_benign = error.category == ApplicationErrorCategory.APPLICATION_ERROR_CATEGORY_BENIGN
    return "refused" if is_benign and error.type.startswith("tenuto.") else "failed"


async def _has_begun(sdk: Client, run: WorkflowExecutionDescription) -> bool:
    """True between two items, and while the job takes in its attempt's outcome."""
    events = sdk.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events(page_size=50)
    async for event in events:
        if event.HasField("activity_task_started_event_attributes"):
            return True
        if event.HasField("child_workflow_execution_started_event_attributes"):
            return True
    return False
