"""Cancelling or terminating one of many runs."""

from typing import Any

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus, WorkflowHandle

from tenuto._app.rpc_errors import reaches, unless_gone
from tenuto._features.jobs.ids import is_cancelled


async def cancel(sdk: Client, listed: WorkflowExecution) -> bool:
    """Returns False if the run has closed, or has been asked already."""
    handle = await _open_handle(sdk, listed, unless_cancelled=True)
    return bool(handle and await reaches(handle.cancel()))


async def terminate(sdk: Client, listed: WorkflowExecution, reason: str | None) -> bool:
    handle = await _open_handle(sdk, listed, unless_cancelled=False)
    return bool(handle and await reaches(handle.terminate(reason=reason)))


async def _open_handle(
    sdk: Client, listed: WorkflowExecution, *, unless_cancelled: bool
) -> WorkflowHandle[Any, Any] | None:
    """A handle for that run or one that continues it, and for no other with its id."""
    run = await unless_gone(sdk.get_workflow_handle(listed.id, run_id=listed.run_id).describe())
    goes_on = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
    if not run or run.status not in goes_on or (unless_cancelled and is_cancelled(run)):
        return None
    return sdk.get_workflow_handle(run.id, first_execution_run_id=run.raw_info.first_run_id)
