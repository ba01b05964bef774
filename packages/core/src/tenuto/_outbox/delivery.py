"""Getting one row to the server so that it takes effect once.

The server drops a second delivery to the same run, and no further. So a signal or cancellation
is pinned to a run before it is sent, and a start that may have been sent before is first looked
for among the runs of its id.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError
from temporalio.service import RPCStatusCode as Status

from tenuto._client.connection import Connection
from tenuto._client.failures import is_gone, is_of_the_namespace, lacks_single_jobs, unless_gone
from tenuto._client.queries import by_id
from tenuto._database.outbox_table import FAILED, MISSED, WAITING, Row
from tenuto._errors import PayloadTooLargeError
from tenuto._outbox.requests import KINDS, read_request

_NEVER_SUCCEEDS = (Status.INVALID_ARGUMENT, Status.FAILED_PRECONDITION, Status.NOT_FOUND)
# The app's and the server's clocks differ by less than this.
_CLOCK_MARGIN = timedelta(hours=1)
_NO_RUN = "none"
"""The pin of a signal-with-start that was sent when its id had no run."""


@dataclass(frozen=True)
class Outcome:
    state: str | None
    """None when it has been delivered."""
    reason: str = ""
    is_outage: bool = False


DELIVERED = Outcome(None)
MOVED_ON = Outcome(WAITING, "Its run closed before it arrived.")


def outcome_of(error: Exception) -> Outcome:
    if isinstance(error, PayloadTooLargeError):
        return Outcome(FAILED, str(error))
    if not isinstance(error, RPCError):
        return Outcome(WAITING, str(error) or type(error).__name__, is_outage=True)
    if error.status is Status.ALREADY_EXISTS:
        return Outcome(FAILED, f"Its id is taken by another run: {error.message}")
    is_refused = error.status in _NEVER_SUCCEEDS and not is_of_the_namespace(error)
    if is_refused or lacks_single_jobs(error):
        return Outcome(FAILED, f"The server refused it: {error.message}")
    return Outcome(WAITING, error.message, is_outage=True)


class Delivery:
    """`prepare`, then store `new_pin` if there is one, then `send`."""

    def __init__(self, connection: Connection, row: Row) -> None:
        self.row = row
        self.new_pin: str | None = None
        self._connection = connection
        self._request: Any = None

    async def prepare(self) -> Outcome | None:
        """None means that it is to be sent."""
        try:
            self._request = read_request(self.row)
        except ValueError as error:
            return Outcome(FAILED, str(error))
        if self.row.kind in ("signal", "cancel"):
            return await self._choose_run()
        if self.row.kind == "signal-with-start":
            # Its pin says that it may have been sent, and which run it could first have reached.
            latest = await self._describe(None)
            self.new_pin = latest.run_id if latest else _NO_RUN
            return await self._look_for_earlier_start(latest) if self.row.run_id else None
        if self.row.kind == "start" and self.row.attempts > 1:
            return await self._look_for_earlier_start(await self._describe(None))
        return None

    async def send(self) -> Outcome:
        request = self._request
        if self.row.kind not in ("signal", "cancel"):
            await self._call()
            return DELIVERED
        named_run = request.workflow_execution.run_id
        request.workflow_execution.run_id = run_id = self.new_pin or self.row.run_id
        try:
            await self._call()
            # A closed run refuses a signal that it has not had, but accepts any cancellation.
            if self.row.kind == "signal" or self._was_cancelled(await self._describe(run_id)):
                return DELIVERED
        except RPCError as error:
            if not is_gone(error):
                raise
        if named_run or self._is_another_chain(await self._describe(None)):
            return Outcome(MISSED, "Its workflow has closed.")
        return MOVED_ON

    async def _choose_run(self) -> Outcome | None:
        if self.row.run_id:  # It may have arrived there, which only sending it again can tell.
            if await self._describe(self.row.run_id):
                return None
            return Outcome(MISSED, "Its run is gone, and with it the record of whether it arrived.")
        latest = await self._describe(self._request.workflow_execution.run_id or None)
        if latest is None:
            return Outcome(MISSED, "No workflow has its id.")
        if latest.close_time:
            return Outcome(MISSED, "Its workflow has closed.")
        self.new_pin = latest.run_id
        return None

    async def _look_for_earlier_start(
        self, latest: WorkflowExecutionDescription | None
    ) -> Outcome | None:
        if latest is None:
            return None
        pinned = None
        if self.row.run_id not in ("", _NO_RUN, latest.run_id):
            pinned = await self._describe(self.row.run_id)
        for likely in filter(None, (pinned, latest)):
            if await self._arrived_in(likely.run_id):
                return DELIVERED
        written = datetime.fromtimestamp(self.row.created_ms / 1000, UTC) - _CLOCK_MARGIN
        since = pinned.start_time if pinned else written
        if latest.run_id == self.row.run_id or latest.start_time < since:
            return None
        recent = f"CloseTime >= '{since.isoformat()}' OR RunId = '{latest.run_id}'"
        is_listed = False
        async for run in self._connection.client.list_workflows(
            f"{by_id(latest.id)} AND ({recent})"
        ):
            if run.run_id == latest.run_id:
                is_listed = True
            elif run.id == latest.id and await self._arrived_in(run.run_id):
                return DELIVERED
        return None if is_listed else Outcome(WAITING, "The server's list of runs lags behind.")

    async def _arrived_in(self, run_id: str) -> bool:
        handle = self._connection.client.get_workflow_handle(self.row.workflow_id, run_id=run_id)
        is_start = self.row.kind == "start"
        async for event in handle.fetch_history_events(page_size=1 if is_start else None):
            started = event.workflow_execution_started_event_attributes
            signaled = event.workflow_execution_signaled_event_attributes
            if self._request.identity in (started.identity, signaled.identity):
                return True
            if is_start:
                break
        return False

    def _was_cancelled(self, run: WorkflowExecutionDescription | None) -> bool:
        # Older servers don't say that one was requested.
        return run is not None and (
            run.raw_description.workflow_extended_info.cancel_requested
            or run.status is WorkflowExecutionStatus.CANCELED
            or not run.close_time
        )

    def _is_another_chain(self, latest: WorkflowExecutionDescription | None) -> bool:
        first = getattr(self._request, "first_execution_run_id", "")
        return bool(first and latest and latest.raw_info.first_run_id != first)

    async def _describe(self, run_id: str | None) -> WorkflowExecutionDescription | None:
        handle = self._connection.client.get_workflow_handle(self.row.workflow_id, run_id=run_id)
        return await unless_gone(handle.describe())

    async def _call(self) -> None:
        # Not retried by the SDK: only the checks above make a second delivery safe.
        send = getattr(self._connection.workflow_service, KINDS[self.row.kind].rpc)
        await send(self._request, retry=False)
