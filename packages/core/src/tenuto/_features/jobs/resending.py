"""Sending a job's start so that a lost reply doesn't run it twice.

The server knows a repeat only within one run, and a job may have gone on to its next by then.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.service import RPCStatusCode as Status

from tenuto._app.rpc_errors import is_too_large, unless_gone
from tenuto._client.earlier_runs import ListLagsError, Search
from tenuto._sdk.service import Rpc

_PASSING = (
    *(Status.UNAVAILABLE, Status.RESOURCE_EXHAUSTED, Status.ABORTED, Status.CANCELLED),
    *(Status.INTERNAL, Status.UNKNOWN, Status.DATA_LOSS),
)


async def send_once(rpc: Rpc, send: Callable[[], Awaitable[Any]], sdk: Client) -> Any:
    """Retry in place of the SDK, within the call's deadline. A relay does this for itself."""
    request: Any = rpc.request
    # Only the SDK's retrying client hands an eager start's task to the worker.
    if not rpc.retry or getattr(request, "request_eager_execution", False):
        return await send()
    if request.request_id not in request.identity:
        request.identity += f" job {request.request_id}"
    made_at, pause, rpc.retry = datetime.now(UTC), 0.05, False
    try:
        while True:
            try:
                return await send()
            except RPCError as error:
                if error.status not in _PASSING or is_too_large(error):
                    raise
            await asyncio.sleep(pause := min(2 * pause, 1))
            if run_id := await _run_with(sdk, request, made_at):
                response: Any = rpc.response_type()
                response.run_id, response.started = run_id, True
                return response
    finally:
        rpc.retry = True


async def _run_with(sdk: Client, request: Any, made_at: datetime) -> str | None:
    while latest := await unless_gone(sdk.get_workflow_handle(request.workflow_id).describe()):
        with suppress(ListLagsError):
            return await Search(sdk, request, made_at).run_with_it(latest)
        await asyncio.sleep(0.1)
    return None
