"""Running a job again, with the arguments, options and context that it had."""

import uuid
from collections.abc import Collection

from temporalio.api.enums.v1 import ActivityIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    DescribeActivityExecutionResponse,
    StartActivityExecutionRequest,
)
from temporalio.client import ActivityExecutionStatus, Client

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import TenutoError
from tenuto._features.jobs import names
from tenuto._features.jobs.retrying import start_again
from tenuto._features.jobs.states import has_expired
from tenuto._inspection import standalone
from tenuto._inspection.reports import status_in_words

FAILED = ("failed", "timed out")
FAILED_OR_STOPPED = (*FAILED, "terminated", "canceled", "expired")
"""The statuses that a retry by id accepts. A stopped job is never retried in bulk."""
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


async def why_not(sdk: Client, id: str, statuses: Collection[str]) -> str | None:
    """Why the latest run of that id can't be retried, if it can't."""
    if run := await unless_gone(sdk.get_workflow_handle(id).describe()):
        if not names.activity_of(run.workflow_type):
            return f"{id!r} is a {run.workflow_type} workflow, and only a job can be retried."
        status = status_in_words(run.status)
        if status == "failed" and await has_expired(sdk, run):
            status = "expired"
    elif found := await standalone.find(sdk, id):
        status = status_in_words(ActivityExecutionStatus(found.info.status))
    else:
        return f"No job has the id {id!r}."
    return None if status in statuses else f"The job {id!r} has not failed: it is {status}."


async def retry(sdk: Client, id: str, statuses: Collection[str]) -> None:
    """Run a job again under its id, so that the server refuses a second retry at the same time."""
    if reason := await why_not(sdk, id, statuses):
        raise TenutoError(reason)
    if found := await unless_gone(sdk.get_workflow_handle(id).describe()):
        await start_again(sdk, found)
    elif activity := await standalone.find(sdk, id):
        await _retry_an_activity(sdk, activity)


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
