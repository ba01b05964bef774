"""One task that runs several items of a map, each as an attempt of its own.

Its heartbeats hold the outcomes so far, so that a retry goes on from the first unfinished item.
"""

import asyncio
import base64
from typing import NamedTuple

from temporalio import activity, exceptions
from temporalio.api.common.v1 import Payload
from temporalio.client import AsyncActivityCancelledError
from temporalio.common import RawValue
from temporalio.service import RPCError

from tenuto._app.rpc_errors import is_gone
from tenuto._base.clocks import monotonic
from tenuto._base.generics import Function
from tenuto._definitions.options import AUTO_HEARTBEAT_TIMEOUT
from tenuto._features.limits.holding import hold_if_paused
from tenuto._features.maps.headers import Items
from tenuto._features.maps.item_calls import ItemCalls
from tenuto._features.maps.items import BATCH, failed, is_failure
from tenuto._features.transactions.call_notes import HEADER, CallNote
from tenuto._features.transactions.keys import note_of
from tenuto._payloads.packing import Item, packed, unpack_items, unpacked
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import current_attempt
from tenuto._worker.detached import Detached
from tenuto._worker.feature import Host
from tenuto._worker.lateness import CancelRequestedError, TimedOutError, handle_of_this_attempt

_SAVE_EVERY = 0.25
_LONGEST_SILENCE = 2
# The server keeps the heartbeats of a run's batches together, in at most 8 MB.
_BYTES_OF_ALL_BATCHES = 2_000_000
_MOST_BYTES = 100_000
"""A batch ends once its outcomes pass this, so any one item has the rest of a payload."""
_FRAMING_BYTES = 20_000
_Why = activity.ActivityCancellationDetails


class _Checkpoint(NamedTuple):
    """A heartbeat's details. Another release may read them, so `BATCH` versions them."""

    outcomes: str = ""
    tries: int = 0
    """How many attempts of the first unfinished item have begun."""
    since: float = 0
    """When the first of those attempts began."""
    paused_by: int = 0
    """The attempt of the batch that wrote this as it ended, if it did."""


def batch_activity(host: Host) -> Function:
    @activity.defn(name=BATCH)
    async def run_batch(part: RawValue) -> RawValue:
        batch = _Batch(items := Items.read(current_attempt.get().headers), host)
        return RawValue(await batch.run(unpack_items(part.payload, items.many.arity)))

    return run_batch


class _Batch:
    def __init__(self, items: Items, host: Host) -> None:
        self._items, self._app = items, host.workers.app
        self._each: Detached = host.detach(items.activity, _MOST_BYTES + _FRAMING_BYTES)
        self._client = self._app.connection.client
        self._attempt, info = current_attempt.get(), activity.info()
        headers = {name: value for name, value in self._attempt.headers.items() if name != HEADER}
        noted = CallNote(fences=note_of(self._attempt).fences).add_to(headers)
        self._calls = ItemCalls(items, noted, info)
        host.adjust_retries(self._calls.policy)

        saved = _Checkpoint(*info.heartbeat_details)
        packed = Payload(data=base64.b64decode(saved.outcomes))
        self._outcomes = unpacked(packed) if saved.outcomes else []
        self._calls.tries, self._calls.since = saved.tries, saved.since
        # An item may be what killed that worker, so now each is saved before it begins.
        self._has_lost_a_worker = saved.paused_by != info.attempt - 1
        self._is_full = False
        """Whether its outcomes are too large for a heartbeat, and so must be returned."""
        self._deadline = float("inf")
        self._stopped_by: BaseException | None = None
        self._saving = asyncio.Lock()
        self._saved, self._saved_at = (0, 0), monotonic()

    async def run(self, batch: list[Item]) -> Payload:
        working = asyncio.create_task(self._run_items(batch))
        while not working.done():
            try:
                await asyncio.wait([working], timeout=_SAVE_EVERY)
                if not working.done():
                    await self._look_after_it()
            except asyncio.CancelledError as cancellation:
                self._stop(
                    cancellation, activity.cancellation_details() or _Why(cancel_requested=True)
                )
        error = None if working.cancelled() else working.exception()
        if (error := self._stopped_by or error) and not self._is_full:
            activity.heartbeat(*self._checkpoint(paused_by=activity.info().attempt))
            raise error
        return packed(self._outcomes)

    async def _run_items(self, batch: list[Item]) -> None:
        many, size = self._items.many, sum(map(Payload.ByteSize, self._outcomes))
        most_bytes = min(_MOST_BYTES, _BYTES_OF_ALL_BATCHES // min(many.concurrency, 1000))
        for item in batch[len(self._outcomes) :]:
            if self._stopped_by:
                return
            await hold_if_paused(self._app, self._attempt, self._items.activity)
            outcome = await self._outcome_of(item, self._items.first + len(self._outcomes))
            self._outcomes.append(outcome)
            self._calls.tries, size = 0, size + outcome.ByteSize()
            self._is_full = size > most_bytes
            if self._is_full or (is_failure(outcome) and not many.return_exceptions):
                return  # Its workflow sends the rest again, if it wants them.

    async def _outcome_of(self, item: Item, index: int) -> Payload:
        if not (attempt := self._calls.next_attempt(item, index)):
            lost = _timeout(exceptions.TimeoutType.HEARTBEAT)
            return await self._committed(item, index) or self._failed(lost, index)
        start, info = attempt
        # Unless the server knows of an item's last attempt, another worker would make one more.
        if (self._has_lost_a_worker or self._calls.is_on_its_last) and (
            unsaved := await self._save()
        ):
            self._stopped_by = self._stopped_by or unsaved
        if self._stopped_by:
            self._calls.tries -= 1
            raise asyncio.CancelledError
        try:
            return await self._try(start, info)
        except Exception as error:
            if self._stopped_by:
                raise
            if (pause := self._calls.pause_after(start, error)) is None:
                return self._failed(error, index)
            raise exceptions.ApplicationError(
                f"Item {index} of {self._items.activity} has failed, and will be retried",
                next_retry_delay=pause,
                category=exceptions.ApplicationErrorCategory.BENIGN,
            ) from error

    async def _committed(self, item: Item, index: int) -> Payload | None:
        """The result of an item whose last attempt committed, and then lost its worker."""
        if not self._each.runner.record.behaviour.transactional:
            return None
        start, info = self._calls.attempt(item, index, AUTO_HEARTBEAT_TIMEOUT)
        start.header_fields[HEADER].CopyFrom(CallNote(only_looks=True).add_to({})[HEADER])
        found = await self._each.run(start, info)
        return found if found.metadata else None

    async def _try(self, start: Start, info: activity.Info) -> Payload:
        timeouts = filter(None, (info.start_to_close_timeout, info.schedule_to_close_timeout))
        deadline = self._deadline = monotonic() + min(timeouts).total_seconds()
        try:
            result = await self._each.run(start, info)
        except (Exception, asyncio.CancelledError) as error:
            if monotonic() < deadline and not isinstance(error, TimedOutError):
                raise
        else:
            # What has been committed counts, however late it is told.
            if monotonic() < deadline or self._each.runner.record.behaviour.transactional:
                return result
        finally:
            self._deadline = float("inf")
        raise _timeout(exceptions.TimeoutType.START_TO_CLOSE)

    def _failed(self, error: BaseException, index: int) -> Payload:
        return failed(error, self._items.activity, index, activity.payload_converter())

    async def _look_after_it(self) -> None:
        now = monotonic()
        is_late, is_new = (
            now > self._deadline,
            self._saved != (len(self._outcomes), self._calls.tries),
        )
        if is_late:
            # If the item doesn't end, the silence makes the server retry the batch.
            self._each.cancel(_Why(timed_out=True))
        if is_new or not (is_late or now - self._saved_at < _LONGEST_SILENCE):
            await self._save()

    async def _save(self) -> RPCError | None:
        """Returns the error, if the server has not heard."""
        async with self._saving:
            self._saved, self._saved_at = (len(self._outcomes), self._calls.tries), monotonic()
            details = self._checkpoint()
            activity.heartbeat(*details)  # The SDK would hold this one back for seconds.
            try:
                await handle_of_this_attempt(self._client).heartbeat(*details)
            except AsyncActivityCancelledError as error:
                if error.details and error.details.cancel_requested:
                    self._stop(CancelRequestedError(self._client), error.details)
            except RPCError as error:
                if is_gone(error):
                    why = "Its workflow no longer waits for this batch."
                    benign = exceptions.ApplicationErrorCategory.BENIGN
                    self._stop(
                        exceptions.ApplicationError(why, category=benign), _Why(not_found=True)
                    )
                return error
            return None

    def _checkpoint(self, paused_by: int = 0) -> _Checkpoint:
        outcomes = base64.b64encode(packed(self._outcomes).data).decode()
        return _Checkpoint(outcomes, self._calls.tries, self._calls.since, paused_by)

    def _stop(self, error: BaseException, why: _Why) -> None:
        self._stopped_by = self._stopped_by or error
        self._each.cancel(why)


def _timeout(kind: exceptions.TimeoutType) -> exceptions.TimeoutError:
    return exceptions.TimeoutError("The item has timed out", type=kind, last_heartbeat_details=[])
