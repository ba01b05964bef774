"""Getting one row to the server so that it takes effect once.

The server drops a second delivery to the same run, and no further. So a signal or cancellation
is pinned to a run before it is sent, and a start that may have been sent before is first looked
for among the runs of its id.
"""

from dataclasses import dataclass
from typing import Any

from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError
from temporalio.service import RPCStatusCode as Status

from tenuto._client.connection import Connection
from tenuto._client.queries import by_id
from tenuto._database.outbox_table import FAILED, MISSED, WAITING, Row
from tenuto._outbox.requests import KINDS, read_request

_NEVER_SUCCEEDS = (
    Status.INVALID_ARGUMENT,
    Status.FAILED_PRECONDITION,
    Status.UNIMPLEMENTED,
    Status.NOT_FOUND,
)
# The app's and the server's clocks differ by less than this.
_CLOCK_MARGIN_MS = 3_600_000


@dataclass(frozen=True)
class Outcome:
    state: str | None
    """None when it has been delivered."""
    reason: str = ""
    is_outage: bool = False


DELIVERED = Outcome(None)
MOVED_ON = Outcome(WAITING, "Its run closed before it arrived.")


def outcome_of(error: Exception) -> Outcome:
    if not isinstance(error, RPCError):
        return Outcome(WAITING, str(error) or type(error).__name__, is_outage=True)
    if error.status is Status.ALREADY_EXISTS:
        return Outcome(FAILED, f"Its id is taken by another run: {error.message}")
    lacks_namespace = any(
        d.Is(NamespaceNotFoundFailure.DESCRIPTOR) for d in error.grpc_status.details
    )
    if error.status in _NEVER_SUCCEEDS and not lacks_namespace:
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
        if self.row.attempts > 1 and self.row.kind != "job":
            return await self._look_for_earlier_start()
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
            if outcome_of(error).is_outage or error.status is not Status.NOT_FOUND:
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
        if latest.status is not WorkflowExecutionStatus.RUNNING:
            return Outcome(MISSED, "Its workflow has closed.")
        self.new_pin = latest.run_id
        return None

    async def _look_for_earlier_start(self) -> Outcome | None:
        latest = await self._describe(None)
        if latest is None:
            return None
        if await self._arrived_in(latest.run_id):
            return DELIVERED
        is_listed = False
        async for run in self._connection.client.list_workflows(by_id(latest.id)):
            closed_ms = run.close_time.timestamp() * 1000 if run.close_time else float("inf")
            if run.id != latest.id:
                continue
            if run.run_id == latest.run_id:
                is_listed = True
            elif closed_ms > self.row.created_ms - _CLOCK_MARGIN_MS and await self._arrived_in(
                run.run_id
            ):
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
        return run is not None and run.raw_description.workflow_extended_info.cancel_requested

    def _is_another_chain(self, latest: WorkflowExecutionDescription | None) -> bool:
        first = getattr(self._request, "first_execution_run_id", "")
        return bool(first and latest and latest.raw_info.first_run_id != first)

    async def _describe(self, run_id: str | None) -> WorkflowExecutionDescription | None:
        handle = self._connection.client.get_workflow_handle(self.row.workflow_id, run_id=run_id)
        try:
            return await handle.describe()
        except RPCError as error:
            if error.status is Status.NOT_FOUND and not outcome_of(error).is_outage:
                return None
            raise

    async def _call(self) -> None:
        # Not retried by the SDK: only the checks above make a second delivery safe.
        send = getattr(self._connection.workflow_service, KINDS[self.row.kind].rpc)
        await send(self._request, retry=False)
