"""Whether the server has accepted a workflow's task.

A task's events are sent before its end is reported, or a dying worker would lose them. The task
may then be discarded and run again, and publish something else.
"""

import asyncio

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client

from tenuto._app.rpc_errors import unless_gone
from tenuto._features.events.messages import Task


async def was_accepted(sdk: Client, workflow_id: str, task: Task) -> bool:
    """Wait for the task to end. One whose run has passed the retention counts as accepted."""
    handle, pause = sdk.get_workflow_handle(workflow_id, run_id=task.run_id), 0.005
    while (run := await unless_gone(handle.describe())) and not run.close_time:
        started = run.raw_description.pending_workflow_task.started_time.ToNanoseconds()
        if not 0 < started <= task.started:
            break
        await asyncio.sleep(pause := min(2 * pause, 0.2))
    return await unless_gone(_is_in_the_history(sdk, workflow_id, task)) is not False


async def _is_in_the_history(sdk: Client, workflow_id: str, task: Task) -> bool:
    request = GetWorkflowExecutionHistoryReverseRequest(
        namespace=sdk.namespace,
        execution=WorkflowExecution(workflow_id=workflow_id, run_id=task.run_id),
        maximum_page_size=8,
    )
    is_completed = False
    while True:
        page = await sdk.workflow_service.get_workflow_execution_history_reverse(
            request, retry=True
        )
        for event in page.history.events:
            if event.event_id == task.event_id + 1:
                is_completed = event.HasField("workflow_task_completed_event_attributes")
            elif event.event_id <= task.event_id:  # A later try has the same id, and a later time.
                return is_completed and event.event_time.ToNanoseconds() <= task.started
        if not page.next_page_token:
            return False
        request.next_page_token = page.next_page_token
