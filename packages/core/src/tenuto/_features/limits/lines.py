"""The workflow that keeps one semaphore's line. Change it only behind `workflow.patched`."""

import asyncio
import json
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from temporalio import workflow
from temporalio.exceptions import FailureError

from tenuto._features.limits.names import HOLDERS

LINE = "tenuto.semaphore.v1"
ASK = "tenuto.semaphore.ask.v1"
LEAVE = "tenuto.semaphore.leave.v1"
ANSWER = "tenuto.semaphore.answer.v1"
ENDED = "tenuto.semaphore.ended.v1"
TELL = "tenuto.semaphore.tell.v1"
FIND_CLOSED = "tenuto.semaphore.find_closed.v1"
LOOK_EVERY = timedelta(seconds=10)

_FIRST_REST, _LONGEST_REST = timedelta(minutes=1), timedelta(days=1)
_LONG_HISTORY = 4000
_MOST_ANSWERS_AT_ONCE = 100
_MOST_LOOKED_AT = 500
_MOST_ENDED = 1000
# The line goes from run to run in one payload.
_MOST_BYTES = 1_900_000
_BYTES_BESIDE_THE_ID = 24


class Ticket(NamedTuple):
    workflow_id: str
    run_id: str
    number: int
    limit: int

    @property
    def name(self) -> tuple[str, int]:
        return self.run_id, self.number

    @property
    def size(self) -> int:
        """Roughly, once compressed."""
        return len(self.workflow_id.encode()) * 3 // 4 + _BYTES_BESIDE_THE_ID


@workflow.defn(name=LINE, sandboxed=False)
class Line:
    @workflow.init
    def __init__(self, key: str, earlier: bytes) -> None:
        holders, waiters, *ended = json.loads(zlib.decompress(earlier)) if earlier else ((), ())
        self._key = key
        self._holders = {each.name: each for each in map(Ticket._make, holders)}
        self._waiters = {each.name: each for each in map(Ticket._make, waiters)}
        self._size = sum(each.size for each in (self._holders | self._waiters).values())
        self._answering = 0
        self._ended = deque[str](ended, _MOST_ENDED)
        """The latest attempts that have ended after their holder was cancelled."""

    @workflow.run
    async def run(self, key: str, earlier: bytes) -> None:
        watching = asyncio.create_task(self._watch_the_holders())
        self._let_in()
        await workflow.wait_condition(
            lambda: not self._answering and (self._is_idle() or _has_a_long_history())
        )
        watching.cancel()
        if not self._is_idle():
            state = json.dumps([[*self._holders.values()], [*self._waiters.values()], *self._ended])
            workflow.continue_as_new(args=[key, zlib.compress(state.encode())])

    @workflow.signal(name=ASK)
    def ask(self, ticket: Ticket) -> None:
        if ticket.name in self._holders:  # It may have missed the answer.
            self._answer(ticket, "", is_a_repeat=True)
        if ticket.name in self._holders or ticket.name in self._waiters:
            return
        if self._size + ticket.size > _MOST_BYTES:
            count = len(self._waiters)
            self._answer(ticket, f"The semaphore {self._key!r} is full, with {count:,} waiting.")
            return
        self._waiters[ticket.name] = ticket
        self._size += ticket.size
        self._let_in()

    @workflow.signal(name=LEAVE)
    def leave(self, ticket: Ticket) -> None:
        if left := self._holders.pop(ticket.name, None) or self._waiters.pop(ticket.name, None):
            self._size -= left.size
        self._let_in()

    @workflow.signal(name=ENDED)
    def ended(self, attempt: str) -> None:
        self._ended.append(attempt)

    @workflow.query(name=HOLDERS)
    def holders(self) -> list[str]:
        return [each.workflow_id for each in self._holders.values()]

    def _is_idle(self) -> bool:
        return not (self._holders or self._waiters)

    def _let_in(self) -> None:
        # With a long history it lets the answers run out, so that it can continue as new.
        while self._waiters and self._answering < _MOST_ANSWERS_AT_ONCE:
            first = next(iter(self._waiters.values()))
            limit = min(each.limit for each in (first, *self._holders.values()))
            if len(self._holders) >= limit or _has_a_long_history():
                return
            self._holders[first.name] = self._waiters.pop(first.name)
            self._answer(first, "")

    def _answer(self, ticket: Ticket, refusal: str, *, is_a_repeat: bool = False) -> None:
        async def send() -> None:
            caller = workflow.get_external_workflow_handle(ticket.workflow_id, run_id=ticket.run_id)
            try:
                await caller.signal(ANSWER, args=[self._key, ticket.number, refusal])
            except FailureError:  # It has closed. If it had entered, an attempt may still run.
                if not (is_a_repeat and workflow.patched("tenuto-holders-linger-v1")):
                    self.leave(ticket)
            self._answering -= 1
            self._let_in()

        self._answering += 1
        asyncio.create_task(send())  # noqa: RUF006

    async def _watch_the_holders(self) -> None:
        """Drop holders that were terminated or timed out, and so couldn't say that they left."""
        # A busy line may continue as new more often than this looks.
        pause = timedelta(0) if workflow.info().continued_run_id else LOOK_EVERY
        rest = _FIRST_REST
        while True:
            if pause:
                await workflow.sleep(pause)
            # Every look is billed, and a dead holder harms nobody until someone waits.
            if not self._waiters and workflow.patched("tenuto-line-rests-v1"):
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: bool(self._waiters), timeout=rest)
                rest = min(4 * rest, _LONGEST_REST)
            pause, holders = LOOK_EVERY, list(self._holders.values())
            for start in range(0, len(holders), _MOST_LOOKED_AT):
                await self._drop_the_closed(holders[start : start + _MOST_LOOKED_AT])

    async def _drop_the_closed(self, holders: Sequence[Ticket]) -> None:
        closed = await workflow.execute_activity(
            FIND_CLOSED,
            args=[[each[:2] for each in holders], *filter(None, [[*self._ended]])],
            task_queue=workflow.info().task_queue,
            start_to_close_timeout=LOOK_EVERY,
        )
        for index in closed:
            self.leave(holders[index])


def _has_a_long_history() -> bool:
    return workflow.info().get_current_history_length() > _LONG_HISTORY
