"""What only a worker knows of an open run, for a page that must not wait long for it."""

import asyncio
import dataclasses
from contextlib import suppress

from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError

from tenuto._app.rpc_errors import unless_gone
from tenuto._client.diagnosis import Diagnosis
from tenuto._features.events.appending import Owner
from tenuto._features.events.live import State
from tenuto._features.events.messages import STATE

PATIENCE_SECONDS = 3
# A worker of another service doesn't know the question.
NO_ANSWER = (TimeoutError, RPCError, WorkflowQueryFailedError, ValueError)


async def live_state(
    sdk: Client, run: WorkflowExecutionDescription, seconds: float = PATIENCE_SECONDS
) -> State:
    """The run's state, or an empty one if no worker answers in time."""
    can_answer = not run.close_time and run.raw_description.pending_workflow_task.attempt <= 1
    with suppress(*NO_ANSWER):
        async with asyncio.timeout(seconds):
            if can_answer and not await Diagnosis(sdk).queue(run.task_queue):
                return await ask_for_state(sdk, run)
    return State()


async def ask_for_state(sdk: Client, run: WorkflowExecution) -> State:
    """The run's state, with the progress of its running activities if that is later."""
    handle = sdk.get_workflow_handle(run.id, run_id=run.run_id)
    log = sdk.get_workflow_handle(Owner.of(run).log_id)
    own: State = await handle.query(STATE, result_type=State)
    logged: State | None = await unless_gone(log.query(STATE, result_type=State))
    is_later = logged and logged.progress_at > own.progress_at
    return dataclasses.replace(own, progress=logged.progress) if logged and is_later else own
