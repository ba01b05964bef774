"""Keeping the place of a job that has made way for the next, until its attempts have ended.

The job is closed by then, so it can neither wait for them nor leave. Each attempt tells the line
of its end, and one that never does counts until its timeout.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC

from temporalio import activity
from temporalio.client import Client, WorkflowHistoryEventFilterType
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError

from tenuto._app.rpc_errors import unless_gone
from tenuto._features.limits.lines import ENDED
from tenuto._features.limits.names import MADE_WAY, line_id
from tenuto._sdk.bridge import Start


async def tell_of_the_end(sdk: Client, key: str, attempt: Start) -> None:
    of = attempt.workflow_execution
    with suppress(RPCError):
        run = await sdk.get_workflow_handle(of.workflow_id, run_id=of.run_id).describe()
        if run.close_time or run.raw_description.workflow_extended_info.cancel_requested:
            line = sdk.get_workflow_handle(line_id(key))
            await line.signal(ENDED, f"{of.run_id} {attempt.activity_id}")


async def has_let_go(sdk: Client, id: str, run_id: str, ended: Collection[str]) -> bool:
    """Whether a holder has closed, and has left nothing running that its place is for."""
    handle = sdk.get_workflow_handle(id, run_id=run_id)
    if (run := await unless_gone(handle.describe())) is None:
        return True
    if run.status is not Status.TERMINATED:
        return bool(run.close_time)
    closing = WorkflowHistoryEventFilterType.CLOSE_EVENT
    event = await anext(handle.fetch_history_events(event_filter_type=closing))
    has_made_way = event.workflow_execution_terminated_event_attributes.reason == MADE_WAY
    return not (has_made_way and await _may_still_run(sdk, id, run_id, ended))


async def _may_still_run(sdk: Client, id: str, run_id: str, ended: Collection[str]) -> bool:
    if (run := await unless_gone(sdk.get_workflow_handle(id, run_id=run_id).describe())) is None:
        return False
    now = activity.info().started_time  # By the server's clock, like the attempts' own times.
    for each in run.raw_description.pending_activities:
        allowed = each.activity_options.start_to_close_timeout.ToTimedelta()
        is_in_time = each.last_started_time.ToDatetime(UTC) + allowed > now
        if is_in_time and f"{run_id} {each.activity_id}" not in ended:
            return True
    for child in run.raw_description.pending_children:
        if await _may_still_run(sdk, child.workflow_id, child.run_id, ended):
            return True
    return False
