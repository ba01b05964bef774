"""`set_schedule` as one request that is safe to repeat, for the client and the outbox alike."""

from collections.abc import Awaitable, Callable

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice import v1 as api
from temporalio.service import RPCError, RPCStatusCode, WorkflowService

from tenuto._transport.rpc_errors import unless_gone

OWNER_KEY = "tenuto-owner-v1"
"""In the memo of a declared schedule."""
SET_KEY = "tenuto-set-v1"
"""In the memo of one that is set at run time."""


def set_mark() -> dict[str, Payload]:
    return {SET_KEY: Payload(metadata={"encoding": b"json/plain"}, data=b"true")}


async def create_or_replace(
    service: WorkflowService,
    request: api.CreateScheduleRequest,
    create: Callable[[], Awaitable[object]],
) -> object:
    describe = api.DescribeScheduleRequest(
        namespace=request.namespace, schedule_id=request.schedule_id
    )
    while True:
        try:
            return await create()
        except RPCError as error:
            if error.status is not RPCStatusCode.ALREADY_EXISTS:
                raise
        if (old := await unless_gone(service.describe_schedule(describe, retry=True))) is None:
            continue  # It has just been deleted.
        if OWNER_KEY in old.memo.fields:
            reason = f"the schedule {request.schedule_id!r} is declared in an app's code."
            raise RPCError(reason, RPCStatusCode.FAILED_PRECONDITION, b"")
        update = api.UpdateScheduleRequest(
            namespace=request.namespace,
            schedule_id=request.schedule_id,
            schedule=request.schedule,
            identity=request.identity,
            request_id=request.request_id,
        )
        update.schedule.state.CopyFrom(old.schedule.state)  # A pause stays.
        if await unless_gone(service.update_schedule(update, retry=True)):
            return api.CreateScheduleResponse()
