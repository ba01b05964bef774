"""What only a worker knows of an open run, for a page that must not wait long for it."""

import asyncio
from contextlib import suppress

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowQueryFailedError
from temporalio.service import RPCError

from tenuto._client.diagnosis import Diagnosis
from tenuto._features.events.live import State
from tenuto._features.events.messages import STATE

_PATIENCE_SECONDS = 3
# A worker of another service doesn't know the question.
_NO_ANSWER = (TimeoutError, RPCError, WorkflowQueryFailedError, ValueError)


async def live_state(
    sdk: Client, run: WorkflowExecutionDescription, seconds: float = _PATIENCE_SECONDS
) -> State:
    """The run's state, or an empty one if no worker answers in time."""
    can_answer = not run.close_time and run.raw_description.pending_workflow_task.attempt <= 1
    with suppress(*_NO_ANSWER):
        async with asyncio.timeout(seconds):
            if can_answer and not await Diagnosis(sdk).queue(run.task_queue):
                handle = sdk.get_workflow_handle(run.id, run_id=run.run_id)
                state: State = await handle.query(STATE, result_type=State)
                return state
    return State()
