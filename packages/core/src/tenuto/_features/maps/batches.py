"""One task that runs several items, each as an attempt of its own.

Its heartbeats hold the outcomes so far, so that a retry goes on from the first unfinished item.
"""

import asyncio
import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from temporalio import activity, exceptions
from temporalio.api.common.v1 import Payload
from temporalio.client import AsyncActivityCancelledError
from temporalio.service import RPCError

from tenuto._app.rpc_errors import is_gone
from tenuto._base.clocks import monotonic
from tenuto._features.limits.holding import hold_if_paused
from tenuto._features.maps.item_calls import ItemCall
from tenuto._payloads.packing import packed, unpacked
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import current_attempt
from tenuto._worker.detached import Detached
from tenuto._worker.executors import on_the_loop
from tenuto._worker.feature import Host
from tenuto._worker.lateness import CancelRequestedError, TimedOutError, handle_of_this_attempt

MOST_BYTES = 100_000
"""A batch ends once its outcomes pass this, so any one item has the rest of a payload."""
_FRAMING_BYTES = 20_000
_LOOK_EVERY = 0.25
_LONGEST_SILENCE = 2
_PATIENCE = 300
_Why = activity.ActivityCancellationDetails


class _Checkpoint(NamedTuple):
    """A heartbeat's details. Another release may read them, so its activity has a version."""

    outcomes: str = ""
    tries: int = 0
    """How many attempts of the first unfinished item have begun."""
    since: float = 0
    """When the first of those attempts began."""
    paused_by: int = 0
    """The attempt of the batch that wrote this as it ended, if it did."""


class Batch(ABC):
    """Its abstract methods may run on a thread, and reach the loop by `on_the_loop`."""

    def __init__(self, host: Host, name: str, count: int, most_bytes: int = MOST_BYTES) -> None:
        self.app, self.name = host.workers.app, name
        self.each: Detached = host.detach(name, MOST_BYTES + _FRAMING_BYTES)
        self.was_cancelled = False
        self._count, self._most_bytes = count, most_bytes
        self._client = self.app.connection.client
        self._attempt, info = current_attempt.get(), activity.info()

        saved = _Checkpoint(*info.heartbeat_details)
        self.outcomes = saved_outcomes(saved.outcomes)
        self._begun = len(self.outcomes), saved.tries, saved.since
        """The latest item's index, with its `tries` and `since`. The loop reads it in one piece."""
        # An item may be what killed that worker, so now each is saved before it begins.
        self._has_lost_a_worker = saved.paused_by < info.attempt - 1
        self._is_full = False
        """Whether its outcomes are too large for a heartbeat, and so must be returned."""
        self._deadline = math.inf, ""
        """The running item's time and id."""
        self._stopped_by: BaseException | None = None
        self._why: _Why | None = None
        # Temporal Cloud bills each save, but only a save tells a batch to stop committing.
        is_transactional = self.each.runner.record.behaviour.transactional
        self._saves_every = _LOOK_EVERY if is_transactional else _LONGEST_SILENCE
        self._saving = asyncio.Lock()
        self._saved, self._saved_at = self._begun, monotonic()

    @abstractmethod
    async def outcome_of(self, index: int) -> Payload:
        """Make the item's call, `resume` it, and give its next attempt to `attempt`."""

    def is_the_end(self, outcome: Payload) -> bool:
        """Whether the items after one with that outcome are to be left out."""
        return False

    async def run(self) -> Payload:
        working = asyncio.create_task(self.each.work_through(self._run_items))
        while not working.done():
            try:
                await asyncio.wait([working], timeout=_LOOK_EVERY)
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
        return packed(self.outcomes)

    def resume(self, call: ItemCall) -> ItemCall:
        """Give the present item the attempts that it had in the batch's earlier ones."""
        index, tries, since = self._begun
        if tries and index == len(self.outcomes):
            call.tries, call.since = tries, since
        return call

    async def attempt(
        self, call: ItemCall, start: Start, info: activity.Info
    ) -> Payload | Exception:
        """Return the item's result or its failure. Raise if the batch has been stopped."""
        before, self._begun = self._begun, (len(self.outcomes), call.tries, call.since)
        # Unless the server knows of an item's last attempt, another worker would make one more.
        if (self._has_lost_a_worker or call.is_on_its_last) and (
            unsaved := await on_the_loop(self._save())
        ):
            self._stopped_by = self._stopped_by or unsaved
        if self._stopped_by:
            self._begun = before
            raise asyncio.CancelledError
        try:
            return await self._try(start, info)
        except Exception as error:
            if self._stopped_by:
                raise
            return error

    async def save_and(self, act: Callable[[], Awaitable[Payload]]) -> Payload:
        """On the loop: act on the present item's attempt, once no retry would make it again.

        It waits out a short outage, since a retry of the batch would not know how that ended.
        """
        give_up_at = monotonic() + _PATIENCE
        while True:
            try:
                if unsaved := await self._save():
                    raise unsaved
                return await act()
            except Exception:
                if self._stopped_by or monotonic() > give_up_at:
                    raise
            await asyncio.sleep(1)

    async def _run_items(self) -> None:
        size, looked_at = sum(map(Payload.ByteSize, self.outcomes)), -math.inf
        for index in range(len(self.outcomes), self._count):
            if self._stopped_by:
                return
            if monotonic() - looked_at > _LOOK_EVERY:
                await on_the_loop(hold_if_paused(self.app, self._attempt, self.name))
                looked_at = monotonic()
            self.outcomes.append(outcome := await self.outcome_of(index))
            self._is_full = (size := size + outcome.ByteSize()) > self._most_bytes
            if self._is_full or self.is_the_end(outcome):
                return  # Its workflow sends the rest again, if it wants them.

    async def _try(self, start: Start, info: activity.Info) -> Payload:
        timeouts = filter(None, (info.start_to_close_timeout, info.schedule_to_close_timeout))
        deadline = monotonic() + min(timeouts).total_seconds()
        self._deadline = deadline, info.activity_id
        try:
            result = await self.each.run(start, info)
        except (Exception, asyncio.CancelledError) as error:
            if monotonic() < deadline and not isinstance(error, TimedOutError):
                raise
        else:
            # What has been committed counts, however late it is told.
            if monotonic() < deadline or self.each.runner.record.behaviour.transactional:
                return result
        finally:
            self._deadline = math.inf, ""
        raise timeout(exceptions.TimeoutType.START_TO_CLOSE)

    async def _look_after_it(self) -> None:
        now, (deadline, id) = monotonic(), self._deadline
        if self._why:  # The thread may have been between two items.
            self.each.cancel(self._why)
        if now > deadline:
            # If the item doesn't end, the silence makes the server retry the batch.
            self.each.cancel(_Why(timed_out=True), only=id)
        is_new, silence = self._saved != self._begun, now - self._saved_at
        is_due = silence >= (self._saves_every if is_new else _LONGEST_SILENCE)
        if is_new if now > deadline else is_due:
            await self._save()

    async def _save(self) -> RPCError | None:
        """Returns the error, if the server has not heard."""
        async with self._saving:
            self._saved, self._saved_at = self._begun, monotonic()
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
        outcomes, (index, tries, since) = self.outcomes[:], self._begun
        text = base64.b64encode(packed(outcomes).data).decode()
        return _Checkpoint(text, tries if index == len(outcomes) else 0, since, paused_by)

    def _stop(self, error: BaseException, why: _Why) -> None:
        self._stopped_by, self._why = self._stopped_by or error, self._why or why
        self.was_cancelled |= why.cancel_requested
        self.each.cancel(why)


def saved_outcomes(text: str) -> list[Payload]:
    """Read the first detail of a batch's heartbeat."""
    return unpacked(Payload(data=base64.b64decode(text))) if text else []


def timeout(kind: exceptions.TimeoutType) -> exceptions.TimeoutError:
    return exceptions.TimeoutError("The item has timed out", type=kind, last_heartbeat_details=[])
