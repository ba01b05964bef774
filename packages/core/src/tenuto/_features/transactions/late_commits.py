"""Keeping an attempt that has timed out or been cancelled from committing.

An attempt asks the server just before it commits. It may still be frozen between the two, so it
first inserts a fence row. What the workflow does after giving it up inserts the same row: that
waits for a commit that is under way, and refuses every later one.
"""

import time
from datetime import timedelta

from temporalio import activity
from temporalio.client import (
    AsyncActivityCancelledError,
    Client,
    WorkflowExecutionStatus,
)
from temporalio.exceptions import ApplicationError, CancelledError
from temporalio.service import RPCError

from tenuto._app.application import Application
from tenuto._app.rpc_errors import is_gone, translated
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.stores import MissingTablesError, dialect_for
from tenuto._features.transactions.call_notes import Fence
from tenuto._features.transactions.keys import key_in_run, note_of
from tenuto._features.transactions.table import ResultTable
from tenuto._worker.attempt import Attempt
from tenuto._worker.lateness import CancelRequestedError, TimedOutError, handle_of_this_attempt

_PAUSE_SECONDS = 0.5


def pass_the_fence(table: ResultTable, attempt: Attempt) -> None:
    token = note_of(attempt).token
    if token and not _take_fence(table, token):
        raise ApplicationError(
            "The workflow has given up this activity, so its writes are rolled back.",
            type="TooLateToCommit",
            non_retryable=True,
        )


async def confirm_wanted(app: Application, attempt: Attempt) -> None:
    """Raise, just before the commit, if the attempt has timed out or been cancelled."""
    info = activity.info()
    if not info.is_local and attempt.seconds_overdue < 0:
        await _ask_the_server(app, attempt, info)
    heard = activity.cancellation_details()
    if attempt.seconds_overdue > 0 or (heard and heard.timed_out):
        raise TimedOutError("has timed out")
    if heard and heard.cancel_requested:
        raise CancelledError("The activity was cancelled, so its writes are rolled back.")


async def _ask_the_server(app: Application, attempt: Attempt, info: activity.Info) -> None:
    """Send a heartbeat, the one call that reports both a timeout and a cancellation."""
    connection = app.connection
    with translated(connection.endpoint):
        try:
            await handle_of_this_attempt(connection.client).heartbeat(
                *attempt.latest_details(info),
                rpc_timeout=min(connection.rpc_timeout, timedelta(seconds=attempt.seconds_left)),
            )
        except AsyncActivityCancelledError as error:
            if error.details and error.details.cancel_requested:  # A paused call may finish.
                raise CancelRequestedError(connection.client) from None
        except RPCError as error:
            if not is_gone(error):
                raise
            if not await _was_left_running(connection.client, info):
                raise TimedOutError("has timed out, or its workflow has given it up") from None


async def _was_left_running(client: Client, info: activity.Info) -> bool:
    """Whether the workflow closed with this call still pending, and was not terminated."""
    if not info.workflow_id:
        return False
    handle = client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
    run = await handle.describe()
    if not run.close_time or run.status is WorkflowExecutionStatus.TERMINATED:
        return False
    scheduled, is_open = 0, False
    async for event in handle.fetch_history_events():
        body = getattr(event, event.WhichOneof("attributes") or "", None)
        if event.activity_task_scheduled_event_attributes.activity_id == info.activity_id:
            scheduled, is_open = event.event_id, True
        elif scheduled and getattr(body, "scheduled_event_id", 0) == scheduled:
            is_open = False
    return is_open


def put_up_fences(app: Application, attempt: Attempt) -> None:
    """Fence off earlier calls. Wait out a locked database, since a compensation may not retry."""
    for fence in note_of(attempt).fences:
        while True:
            try:
                _put_up(app, fence)
                break
            except MissingTablesError:  # Then the fenced call could not begin either.
                break
            except Exception:
                if attempt.seconds_left <= _PAUSE_SECONDS or activity.is_cancelled():
                    raise
                time.sleep(_PAUSE_SECONDS)


def _put_up(app: Application, fence: Fence) -> None:
    store = app.require_databases().store(fence.using)
    with app.framework.attempt_scope(), connect_with_deadline(store) as execute:
        _take_fence(ResultTable(execute, dialect_for(store)), fence.token)


def _take_fence(table: ResultTable, token: str) -> bool:
    info = activity.info()
    return table.take(key_in_run(info, "fence", token), info, "fence")
