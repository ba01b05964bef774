"""Handing the attempt of a paused activity back to the server, and releasing its call later.

The server pauses single calls. So a worker pauses each call as it gets it, and then fails the
attempt before anything has run. The server counts that attempt, and the release makes up for it.
"""

import asyncio
import uuid
from typing import Any

from google.protobuf.field_mask_pb2 import FieldMask
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.application import Application
from tenuto._app.rpc_errors import reaches
from tenuto._base.holds import PAUSED, Hold
from tenuto._features.limits.pauses import names_of, was_paused_lately
from tenuto._worker.attempt import Attempt


async def hold_if_paused(app: Application, attempt: Attempt, activity: str) -> None:
    """Raises the failure that hands the attempt back. For a batch, `activity` is its items'."""
    start, sdk = attempt.start, app.connection.client
    if start.is_local or not start.workflow_execution.workflow_id:
        return  # The server can pause neither a local nor a standalone activity.
    if not await was_paused_lately(app, activity):
        return
    hold = Hold(names_of(app, activity)[0], start.attempt, start.retry_policy.maximum_attempts)
    call = _naming(sdk, start.workflow_execution, start.activity_id)
    while not await _pause(sdk, call, hold) and attempt.seconds_left > 0:
        await asyncio.sleep(0.5)
    # A slow pause may have come after the `resume` command has looked for it.
    if not await was_paused_lately(app, activity):
        await sdk.workflow_service.unpause_activity(api.UnpauseActivityRequest(**call), retry=True)
        return
    attempt.is_reported = True
    benign = ApplicationErrorCategory.BENIGN
    raise ApplicationError(f"{hold.activity} is paused.", type=PAUSED, category=benign)


async def _pause(sdk: Client, call: dict[str, Any], hold: Hold) -> bool:
    """Returns False if it is worth asking again."""
    request = api.PauseActivityRequest(**call, reason=hold.as_reason())
    try:
        await reaches(sdk.workflow_service.pause_activity(request, retry=True))
    except RPCError as error:
        return error.status is RPCStatusCode.FAILED_PRECONDITION  # It is paused already.
    return True


async def release(sdk: Client, run: WorkflowExecution, pending: PendingActivityInfo) -> None:
    """Let a held call go on, with the attempts that it had left. It is safe to repeat."""
    hold, call = Hold.of(pending), _naming(sdk, run, pending.activity_id)
    assert hold
    is_back = pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_PAUSED
    starts_over = is_back and hold.attempt == 1
    if hold.max_attempts and not starts_over:
        update = api.UpdateActivityOptionsRequest(
            **call, update_mask=FieldMask(paths=["retry_policy.maximum_attempts"])
        )
        update.activity_options.retry_policy.maximum_attempts = hold.max_attempts + 1
        await sdk.workflow_service.update_activity_options(update, retry=True)
    request = api.UnpauseActivityRequest(**call, reset_attempts=starts_over)
    await sdk.workflow_service.unpause_activity(request, retry=True)


async def try_the_calls(sdk: Client) -> None:
    """Raises if the server lacks a call that holding needs, or won't let this client make it."""
    call = _naming(sdk, WorkflowExecution(workflow_id=f"tenuto-none-{uuid.uuid4()}"), "none")
    service = sdk.workflow_service
    await reaches(service.pause_activity(api.PauseActivityRequest(**call)))
    await reaches(service.unpause_activity(api.UnpauseActivityRequest(**call)))


def _naming(sdk: Client, run: WorkflowExecution, activity_id: str) -> dict[str, Any]:
    return {
        "namespace": sdk.namespace,
        "identity": sdk.identity,
        "execution": run,
        "id": activity_id,
    }
