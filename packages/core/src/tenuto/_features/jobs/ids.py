"""The server takes any open run with a job's id for that job, even one that will never run it."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from temporalio import client
from temporalio.common import RawValue, WorkflowIDConflictPolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.rpc_errors import unless_gone
from tenuto._client.calls import Call
from tenuto._features.jobs.names import MANY, activity_of, same_types
from tenuto._features.jobs.parts import Parts, is_abandoned
from tenuto._features.limits.names import MADE_WAY

_SECONDS_TO_CLOSE = 1


def stands_for(
    workflow_type: str, memo: Collection[str], run: client.WorkflowExecutionDescription
) -> bool:
    """Whether a start with that type and those memo keys can leave its work to this run."""
    if not activity_of(workflow_type):
        return True
    is_many = MANY in memo
    if run.workflow_type not in same_types(workflow_type, memo):
        other = run.workflow_type
    elif is_cancelled(run):
        return False
    elif is_many != (MANY in run.raw_info.memo.fields):
        other = "job of one call" if is_many else "job of many items"
    else:
        return True
    message = f"{run.id!r} is the id of an open {other}, so no other job can have it."
    raise RPCError(message, RPCStatusCode.ALREADY_EXISTS, b"")


def is_cancelled(run: client.WorkflowExecutionDescription) -> bool:
    """True once a cancellation has been requested."""
    return run.raw_description.workflow_extended_info.cancel_requested


async def make_way(
    sdk: client.Client, workflow_type: str, memo: Collection[str], id: str, run_id: str | None
) -> bool:
    """Close that run if it is being cancelled, or will never get its items. Returns whether so."""
    handle = sdk.get_workflow_handle(id, run_id=run_id)
    if stands_for(workflow_type, memo, run := await handle.describe()):
        if has_no_caller := await is_abandoned(sdk, run):
            await unless_gone(handle.terminate(reason="Its caller never sent all of its items."))
        return has_no_caller
    with suppress(TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_CLOSE):
            while not (await handle.describe()).close_time:
                await asyncio.sleep(0.02)
            return True
    await unless_gone(handle.terminate(reason=MADE_WAY))
    return True


async def start_with_parts(
    sdk: client.Client, call: Call, parts: Parts, *, may_ask: bool
) -> client.WorkflowHandle[Any, Any]:
    """Start a job of many items, and signal it the rest. A job that has its id is left as it is."""
    if parts.payloads and may_ask:  # They would only fill a running job's history.
        call.options["id_conflict_policy"] = WorkflowIDConflictPolicy.FAIL
    while True:
        try:
            handle: client.WorkflowHandle[Any, Any] = await call.send(sdk.start_workflow)
        except WorkflowAlreadyStartedError as error:
            id, run_id = error.workflow_id, error.run_id
            if await make_way(sdk, call.name, call.options["memo"], id, run_id):
                continue
            return sdk.get_workflow_handle(id, run_id=run_id, result_type=RawValue)
        if await parts.send(sdk, handle.id, handle.result_run_id or None):
            return handle
        # It was cancelled, or a repeat has taken this caller for dead.
        return sdk.get_workflow_handle(handle.id, result_type=RawValue)
