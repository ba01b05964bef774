"""Changing a schedule in ways that are safe to repeat, and that lose no pause."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast

from temporalio.api.common.v1 import Payload
from temporalio.api.schedule.v1 import Schedule
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError, RPCStatusCode, WorkflowService

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.clocks import monotonic
from tenuto._sdk.service import Rpc

OWNER_KEY = "tenuto-owner-v1"
"""The key in the memo of a declared schedule."""
SET_KEY = "tenuto-set-v1"
"""The key in the memo of a schedule that is set at run time."""


def set_mark() -> dict[str, Payload]:
    return {SET_KEY: Payload(metadata={"encoding": b"json/plain"}, data=b"true")}


async def create_or_replace(
    service: WorkflowService,
    request: api.CreateScheduleRequest,
    create: Callable[[], Awaitable[object]],
) -> object:
    def replacement(old: api.DescribeScheduleResponse) -> Schedule:
        if old.memo.fields.get(OWNER_KEY) != request.memo.fields.get(OWNER_KEY):
            reason = f"the schedule {request.schedule_id!r} is declared in an app's code."
            raise RPCError(reason, RPCStatusCode.FAILED_PRECONDITION, b"")
        return request.schedule

    while True:
        try:
            return await create()
        except RPCError as error:
            if error.status is not RPCStatusCode.ALREADY_EXISTS:
                raise
        which = api.DescribeScheduleRequest(
            namespace=request.namespace, schedule_id=request.schedule_id
        )
        if await revise(service, which, request.identity, replacement):
            return api.CreateScheduleResponse()


async def patch(
    service: WorkflowService, rpc: Rpc, send: Callable[[], Awaitable[object]]
) -> object:
    """Pause, unpause or trigger. Of such requests that pile up, the server keeps only the last.

    So this waits for a description, which comes once the server has acted. The request has been
    accepted by then, and must not seem to have failed.
    """
    began = monotonic()
    response = await send()
    request = cast(api.PatchScheduleRequest, rpc.request)
    which = api.DescribeScheduleRequest(
        namespace=request.namespace, schedule_id=request.schedule_id
    )
    left = rpc.timeout and rpc.timeout.total_seconds() - (monotonic() - began)
    with suppress(RPCError, TimeoutError):
        async with asyncio.timeout(left / 2 if left else None):
            await service.describe_schedule(which, retry=True, metadata=rpc.metadata)
    return response


async def revise(
    service: WorkflowService,
    which: api.DescribeScheduleRequest,
    identity: str,
    change: Callable[[api.DescribeScheduleResponse], Schedule],
) -> bool:
    """Change a schedule but not its state, which is the operator's. Return False if it has gone."""
    old = await unless_gone(service.describe_schedule(which, retry=True))
    while old:
        update = api.UpdateScheduleRequest(
            namespace=which.namespace,
            schedule_id=which.schedule_id,
            schedule=change(old),
            conflict_token=old.conflict_token,
            identity=identity,
            request_id=str(uuid.uuid4()),
        )
        update.schedule.state.CopyFrom(old.schedule.state)
        await unless_gone(service.update_schedule(update, retry=True))
        # The server drops an update whose token is stale, and doesn't say so.
        before = old.info.update_time
        old = await unless_gone(service.describe_schedule(which, retry=True))
        if old and old.info.update_time != before:
            return True
    return False
