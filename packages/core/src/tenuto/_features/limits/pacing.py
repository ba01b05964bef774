"""Keeping a rate in the workers: one polls for a call only when it has a turn to start it.

A call that waits stays on the server, where it uses up no slot and none of its attempt's time.
"""

import asyncio
import logging
import math
import uuid
from collections import deque
from contextlib import suppress

from temporalio import worker
from temporalio.client import WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from tenuto._app.application import Application
from tenuto._app.rpc_errors import is_gone
from tenuto._base.clocks import monotonic
from tenuto._base.side_queues import lines_queue
from tenuto._client.pollers import ACTIVITIES, describe_queue
from tenuto._features.limits.gates import GATE, TAKE, Turn
from tenuto._payloads.context.values import fixed_context

logger = logging.getLogger("tenuto.worker")

_TURN_SECONDS = 0.2
"""A turn is for the calls of this long, and at least one."""
_VALID_SECONDS = 1
_LOOK_EVERY_SECONDS = 0.5
_LOWEST_RATE_THAT_LISTENS = 2
"""From this rate on an idle worker keeps one poll open, since a call then soon gets its turn."""
_NO_ANSWER = (RPCError, WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError)


class Pacer(worker.CustomSlotSupplier):
    """The slots of one worker for one rate queue."""

    def __init__(self, app: Application, queue: str, rate: float, slots: int) -> None:
        self._app, self._queue, self._rate = app, queue, rate
        self._name, self._loop = uuid.uuid4().hex, asyncio.get_running_loop()
        self._free_slots = asyncio.Semaphore(slots)
        self._size = min(math.ceil(rate * _TURN_SECONDS), slots)
        self._polling, self._arriving = asyncio.Lock(), asyncio.Lock()
        self._open_polls: set[worker.SlotPermit] = set()
        self._arrivals = deque([-math.inf] * 2, 2)
        self._unpolled = 0
        """The calls of the latest turn for which no poll has been opened."""
        self._starts: deque[float] = deque()
        """For each call that may start, the time until which it may."""

    async def wait_for_a_turn(self) -> None:
        """Let a call start that has arrived. Its turn has usually come already."""
        self._arrivals.append(monotonic())
        async with self._arriving:
            is_late = False
            while self._starts:
                if self._starts.popleft() > monotonic():
                    return
                is_late = True
            while not await self._take_a_turn(1, is_late=is_late):
                pass

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> worker.SlotPermit:
        await self._free_slots.acquire()
        try:
            async with self._polling:
                await self._wait_for_a_reason_to_poll()
        except BaseException:
            self._free_slots.release()
            raise
        self._open_polls.add(permit := worker.SlotPermit())
        return permit

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> None:
        return None

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        self._open_polls.discard(ctx.permit)

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        self._open_polls.discard(ctx.permit)
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._free_slots.release)

    async def _wait_for_a_reason_to_poll(self) -> None:
        while not self._unpolled:
            is_idle = not (self._arriving.locked() or self._open_polls)
            has_room = not self._arriving.locked() and len(self._open_polls) < 2 * self._size
            if not has_room:
                await asyncio.sleep(_TURN_SECONDS / 4)
            elif await self._has_a_backlog():
                if await self._take_a_turn(self._size, is_late=False):
                    self._unpolled = self._size
                    self._starts += [monotonic() + _VALID_SECONDS] * self._size
            elif is_idle and self._rate >= _LOWEST_RATE_THAT_LISTENS:
                return
            else:
                await asyncio.sleep(_LOOK_EVERY_SECONDS)
        self._unpolled -= 1

    async def _has_a_backlog(self) -> bool:
        if monotonic() - self._arrivals[0] < 1:  # The server's count lags by seconds.
            return True
        with suppress(RPCError):
            sdk = self._app.connection.client
            found = await describe_queue(sdk, self._queue, ACTIVITIES, with_stats=True)
            # An older server doesn't count, and one that has restarted may have lost count.
            count, age = found.stats.approximate_backlog_count, found.stats.approximate_backlog_age
            return bool(count or age.ToNanoseconds()) or not found.HasField("stats")
        return False

    async def _take_a_turn(self, calls: int, *, is_late: bool) -> bool:
        """Wait until the turn begins or, if it is refused, until it is worth asking again."""
        sdk, id = self._app.connection.client, f"tenuto-rate:{self._queue}"
        turn = Turn(False, 0)
        try:
            with fixed_context({}):
                arguments = [self._name, calls / self._rate, is_late]
                try:
                    handle = sdk.get_workflow_handle(id)
                    turn = await handle.execute_update(TAKE, args=arguments, result_type=Turn)
                except RPCError as error:
                    if not is_gone(error):
                        raise
                    await sdk.start_workflow(
                        GATE,
                        id=id,
                        task_queue=lines_queue(self._app.registry.home_queue),
                        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    )
        except _NO_ANSWER as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            logger.debug("%s has no turn at present: %s", self._queue, error)
            turn = Turn(False, _LOOK_EVERY_SECONDS)
        await asyncio.sleep(turn.seconds)
        return turn.is_granted
