"""Waiting for a worker's answer, and saying why it didn't come."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.service import RPCError, RPCStatusCode

from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import WaitTimeoutError
from tenuto._transport.connection import Connection
from tenuto._transport.rpc_errors import translated

T = TypeVar("T")

DEFAULT_WAIT = 20.0
_DIAGNOSIS_SECONDS = 1.0
# A poll lasts a minute, but the server lists a poller for five.
_POLLER_IS_GONE_AFTER = timedelta(seconds=70)


def take_timeout(options: dict[str, object]) -> timedelta | None:
    """Remove `timeout` from a call's options, refusing a bad one before anything is sent."""
    timeout = options.pop("timeout", DEFAULT_WAIT)
    return None if timeout is None else as_timedelta(timeout, "timeout")


async def wait_for(
    answer: Callable[[], Awaitable[T]],
    connection: Connection,
    workflow_id: str,
    timeout: Duration | None,
    why: Callable[[], Awaitable[str]] | None = None,
) -> T:
    seconds = None if timeout is None else as_timedelta(timeout, "timeout").total_seconds()
    with translated(connection.endpoint, workflow_id):
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await _cancellable(answer)
        except TimeoutError:
            if not deadline.expired():
                raise
        try:
            async with asyncio.timeout(_DIAGNOSIS_SECONDS):
                reason = await (why() if why else _why_stuck(connection.client, workflow_id))
        except TimeoutError:
            raise RPCError(f"no answer in {seconds:g} s", RPCStatusCode.UNAVAILABLE, b"") from None
    raise WaitTimeoutError(
        f"{workflow_id!r} gave no answer in {seconds:g} s. {reason}", workflow_id
    )


async def _cancellable(answer: Callable[[], Awaitable[T]]) -> T:
    try:
        return await answer()
    except WorkflowUpdateRPCTimeoutOrCancelledError as error:
        # The SDK wraps both a cancellation and the server's timeout in this.
        raise error.__cause__ or error from None


async def until_a_worker_answers(query: Callable[[], Awaitable[T]]) -> T:
    """The server gives up on a query by itself, which may be before the caller does."""
    while True:
        try:
            return await query()
        except RPCError as error:
            gave_up = error.status in (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
            if not gave_up and "no poller seen" not in error.message:
                raise
        await asyncio.sleep(0.2)


async def _why_stuck(client: Client, workflow_id: str) -> str:
    described = await client.get_workflow_handle(workflow_id).describe()
    raw = described.raw_description
    if not await is_polled(client, described.task_queue, TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW):
        return no_worker(described.task_queue)
    if raw.pending_workflow_task.attempt > 1:
        return "Its code keeps failing: the worker's log has the traceback."
    for pending in raw.pending_activities:
        name, queue = pending.activity_type.name, pending.activity_options.task_queue.name
        if pending.HasField("last_failure"):
            return f"Its activity {name} has failed, and is on attempt {pending.attempt}."
        if queue and not await is_polled(client, queue, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
            return f"Its activity {name} is waiting. {no_worker(queue)}"
    return "It goes on running."


def no_worker(queue: str) -> str:
    return f"No worker polls the task queue {queue!r}: start one."


async def is_polled(client: Client, queue: str, kind: TaskQueueType.ValueType) -> bool:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace, task_queue=TaskQueue(name=queue), task_queue_type=kind
    )
    response = await client.workflow_service.describe_task_queue(request)
    cutoff = datetime.now(UTC) - _POLLER_IS_GONE_AFTER
    return any(poller.last_access_time.ToDatetime(UTC) > cutoff for poller in response.pollers)
