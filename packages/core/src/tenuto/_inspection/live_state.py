"""What only a worker knows of an open run: its progress, and the semaphores that it waits for."""

import asyncio
from contextlib import suppress

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError

from tenuto._client.diagnosis import Diagnosis
from tenuto._workflow.live import HOLDERS, STATE, Live, Progress, line_id

_PATIENCE_SECONDS = 3


async def live_state(
    sdk: Client, run: WorkflowExecutionDescription
) -> tuple[Progress | None, dict[str, list[str]]]:
    """As much as is answered in time. A worker of another service doesn't know the question."""
    live, holders = Live(), {}
    can_answer = not run.close_time and run.raw_description.pending_workflow_task.attempt <= 1
    if can_answer and not await Diagnosis(sdk).queue(run.task_queue):
        with suppress(TimeoutError, RPCError, WorkflowQueryFailedError, ValueError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                handle = sdk.get_workflow_handle(run.id, run_id=run.run_id)
                live = await handle.query(STATE, result_type=Live)
                for key in dict.fromkeys(live.semaphores):
                    holders[key] = await sdk.get_workflow_handle(line_id(key)).query(HOLDERS)
    return live.progress, {key: holders.get(key, []) for key in live.semaphores}
