"""Getting one row to the server so that it takes effect once.

The server drops a second delivery to the same run, and no further. So whatever goes to an open
run is pinned to it before it is sent, a signal-with-start too. A start that may have been sent
before is first looked for among the runs of its id.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError

from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import is_gone, unless_gone
from tenuto._base.clocks import monotonic
from tenuto._client.earlier_runs import ListLagsError, Search
from tenuto._features.jobs.ids import is_cancelled, stands_for
from tenuto._features.jobs.names import activity_of
from tenuto._features.jobs.parts import is_unwanted
from tenuto._features.outbox.outcomes import (
    DELIVERED,
    LEASE_RAN_OUT,
    MOVED_ON,
    NOT_STARTED,
    SIGNAL_GOES_FIRST,
    Outcome,
)
from tenuto._features.outbox.receipts import receipt_key
from tenuto._features.outbox.requests import KINDS, read_request, replaces_a_run, signal_of
from tenuto._features.outbox.table import EARLY_SIGNAL, FAILED, MISSED, WAITING, Row

_NO_RUN = "none"
"""The pin of a signal-with-start that was sent when its id had no run."""
# The server holds a run that continues as new until its predecessor is a second old.
_USUAL_BACKOFF = timedelta(seconds=1)


class _LeaseRanOutError(Exception):
    pass


class Delivery:
    """`prepare`, then store `new_pin` if there is one, then `send`."""

    def __init__(
        self, connection: Connection, row: Row, send_by: float, *, is_passing: bool = False
    ) -> None:
        """Past `send_by`, a send could outlast the lease and overtake what another relay sends.

        `is_passing` says that an early signal is ahead of it, which found no workflow.
        """
        self.row = row
        self.new_pin: str | None = None
        self.receipt: tuple[str, str] | None = None
        """A key and a run id to keep, if the row is a job's start that has found that job."""
        self.waited_ms = row.age_ms
        self._connection = connection
        self._send_by = send_by
        self._kind = "signal" if row.kind == EARLY_SIGNAL else row.kind
        self._may_wait = False
        self._is_passing = is_passing
        self._request: Any = None

    @property
    def has_waited_too_long(self) -> bool:
        """Whether the row is an early signal whose time has run out."""
        with suppress(ValueError):  # `prepare` reports a damaged row.
            return self.row.kind == EARLY_SIGNAL and self.waited_ms >= int(
                read_request(self.row).control
            )
        return False

    async def prepare(self) -> Outcome | None:
        """Return the row's outcome if that is known already, or None if it is to be sent."""
        try:
            self._request = read_request(self.row)
        except ValueError as error:
            return Outcome(FAILED, str(error))
        if self.row.kind == EARLY_SIGNAL:
            self._may_wait = not (
                self.has_waited_too_long or self._request.workflow_execution.run_id
            )
            self._request.control = ""
        try:
            if self._kind in ("signal", "cancel"):
                return await self._choose_run()
            if self.row.kind == "signal-with-start":
                return await self._choose_signal_or_start()
            if self.row.kind == "start" and self.row.attempts > 1:
                return DELIVERED if await self._has_arrived(await self._describe(None)) else None
        except ListLagsError as error:
            return Outcome(WAITING, str(error))
        return None

    async def send(self) -> Outcome:
        try:
            if self._kind in ("signal", "cancel"):
                return await self._send_to_its_run()
            response = await self._call()
        except _LeaseRanOutError:
            return LEASE_RAN_OUT
        is_a_job = self._kind == "start" and activity_of(self._request.workflow_type.name)
        if is_a_job and not response.started:
            self.receipt = receipt_key(self._request), response.run_id
        return DELIVERED

    async def _send_to_its_run(self) -> Outcome:
        request = self._request
        named_run = request.workflow_execution.run_id
        request.workflow_execution.run_id = run_id = self.new_pin or self.row.run_id
        try:
            await self._call()
            # A closed run refuses a signal that it has not had, but accepts any cancellation.
            if self._kind == "signal" or self._was_cancelled(await self._describe(run_id)):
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
        if self._kind == "signal" and await is_unwanted(
            self._connection.client, self._request, latest
        ):
            return DELIVERED
        if self._may_wait and (latest is None or latest.close_time):
            return NOT_STARTED
        if latest is None:
            return Outcome(MISSED, "No workflow has its id.")
        if latest.close_time:
            return Outcome(MISSED, "Its workflow has closed.")
        self.new_pin = latest.run_id
        return SIGNAL_GOES_FIRST if self._is_passing else None

    async def _choose_signal_or_start(self) -> Outcome | None:
        """Choose by the row's pin, the first run that an earlier send could have reached."""
        latest = await self._describe(None)
        if self.row.run_id and await self._has_arrived(latest):
            return DELIVERED
        self.new_pin = latest.run_id if latest else _NO_RUN
        if latest is None or latest.close_time or replaces_a_run(self._request):
            return None
        if self._is_passing:
            return SIGNAL_GOES_FIRST
        name, memo = self._request.workflow_type.name, self._request.memo.fields
        if stands_for(name, memo, latest) and not await self._waits_to_begin(latest):
            # A busy run keeps a signal out of its history for a while, but knows its request id.
            self._kind, self._request = "signal", signal_of(self._request)
        return None

    async def _has_arrived(self, latest: WorkflowExecutionDescription | None) -> bool:
        if latest is None:
            return False
        pin = self.row.run_id
        pinned = None if pin in ("", _NO_RUN) else await self._describe(pin)
        written = datetime.fromtimestamp(self.row.created_ms / 1000, UTC)
        search = Search(self._connection.client, self._request, written)
        return bool(await search.run_with_it(latest, pinned))

    async def _waits_to_begin(self, run: WorkflowExecutionDescription) -> bool:
        """Whether the run is in its start delay, which only a real signal-with-start ends."""
        if not run.execution_time or run.execution_time - run.start_time <= _USUAL_BACKOFF:
            return False
        handle = self._connection.client.get_workflow_handle(run.id, run_id=run.run_id)
        async for event in handle.fetch_history_events(page_size=10):
            if event.HasField("workflow_task_scheduled_event_attributes"):
                return False
        return True

    def _was_cancelled(self, run: WorkflowExecutionDescription | None) -> bool:
        # Older servers don't say that one was requested.
        return run is not None and (
            is_cancelled(run)
            or run.status is WorkflowExecutionStatus.CANCELED
            or not run.close_time
        )

    def _is_another_chain(self, latest: WorkflowExecutionDescription | None) -> bool:
        first = getattr(self._request, "first_execution_run_id", "")
        return bool(first and latest and latest.raw_info.first_run_id != first)

    async def _describe(self, run_id: str | None) -> WorkflowExecutionDescription | None:
        handle = self._connection.client.get_workflow_handle(self.row.workflow_id, run_id=run_id)
        return await unless_gone(handle.describe())

    async def _call(self) -> Any:
        # Whatever may wait comes before the last look at the lease.
        await self._connection.prepare_for(self._request)
        if monotonic() > self._send_by:
            raise _LeaseRanOutError
        # Not retried by the SDK: only the checks above make a second delivery safe.
        send = getattr(self._connection.workflow_service, KINDS[self._kind].rpc)
        return await send(self._request, retry=False)
