"""Waiting for a worker's answer, and saying why it didn't come."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import translated
from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import WaitTimeoutError
from tenuto._client.diagnosis import Diagnosis

T = TypeVar("T")

DEFAULT_WAIT = 20.0
_FIRST_LOOK_SECONDS = 1.0
_DIAGNOSIS_SECONDS = 2.0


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
    has_come: Callable[[], Awaitable[bool]] | None = None,
) -> T:
    """A busy server may fail to wake a wait, so one that runs out asks if its answer `has_come`."""
    seconds = None if timeout is None else as_timedelta(timeout, "timeout").total_seconds()
    with translated(connection.endpoint, workflow_id):
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await _cancellable(answer)
        except TimeoutError:
            if not deadline.expired():
                raise
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_LOOK_SECONDS):
                if has_come and await has_come():
                    return await answer()
        try:
            reason = await (why() if why else why_stuck(connection.client, workflow_id))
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


async def diagnosed(first_look: Awaitable[T], explain: Callable[[T], Awaitable[str]]) -> str:
    """Only a missing first look raises `TimeoutError`, since a server that gives it is not down."""
    found = await asyncio.wait_for(first_look, _FIRST_LOOK_SECONDS)
    try:
        return await asyncio.wait_for(explain(found), _DIAGNOSIS_SECONDS)
    except TimeoutError:
        return "Temporal is too slow just now to say why."


async def why_stuck(client: Client, workflow_id: str) -> str:
    async def explain(run: WorkflowExecutionDescription) -> str:
        diagnosis = Diagnosis(client)
        no_worker = await diagnosis.queue(run.task_queue)
        return no_worker or await diagnosis.of(run) or "It goes on running."

    return await diagnosed(client.get_workflow_handle(workflow_id).describe(), explain)
