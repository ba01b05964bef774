"""Moving rows to the server, a batch at a time. The quick send and the workers' relays share it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

from tenuto._app.connection import Connection
from tenuto._base.loops import run_blocking
from tenuto._base.timings import LEASE_SECONDS
from tenuto._features.outbox.delivery import Delivery
from tenuto._features.outbox.outcomes import (
    MOVED_ON,
    NOT_STARTED,
    SIGNAL_GOES_FIRST,
    Outcome,
    outcome_of,
)
from tenuto._features.outbox.table import EARLY_SIGNAL, WAITING, OutboxTable, Row

T = TypeVar("T")
logger = logging.getLogger("tenuto.outbox")

BATCH = 50
_STEP_SECONDS = LEASE_SECONDS / 3
_LONGEST_DELAY_SECONDS = 30


class OutageError(Exception):
    """Nothing in a batch reached the server."""


class Relay:
    def __init__(self, connection: Connection, table: OutboxTable) -> None:
        self._connection = connection
        self._table = table
        self.delivered = 0

    def sweep(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """Send all that is due. A long line for one id goes on beside the other ids."""
        after, moving = 0, set[str]()
        is_at_end, look_again_at = False, 0.0
        while go_on():
            if is_at_end and moving and time.monotonic() > look_again_at:
                after, is_at_end = 0, False
            if not is_at_end and len(moving) < 2 * BATCH:
                began = time.monotonic()
                due = self._table.due_after(after, BATCH)
                moving |= {workflow_id for _, workflow_id in due}
                after, is_at_end = due[-1][0] if due else after, len(due) < BATCH
                # Passing over a long line is slow, so it gets a twentieth of the time at most.
                look_again_at = time.monotonic() + max(1, 20 * (time.monotonic() - began))
            if not moving and is_at_end:
                return
            moving = self.send(moving)

    def send(self, workflow_ids: Collection[str]) -> set[str]:
        """Try the first row of each id. Returns the ids whose next row may now be due."""
        outcomes = self._try_first_rows(workflow_ids, passing=False)
        early = {row.workflow_id for row, outcome in outcomes if outcome is NOT_STARTED}
        moving = self._settle(outcomes) - early
        passed = self._try_first_rows(early, passing=True)
        return moving | self._settle(passed)

    def _try_first_rows(
        self, workflow_ids: Collection[str], *, passing: bool
    ) -> list[tuple[Row, Outcome]]:
        send_by = time.monotonic() + LEASE_SECONDS - _STEP_SECONDS
        rows = self._table.claim(workflow_ids, passing=passing) if workflow_ids else []
        if not rows:
            return []
        deliveries = [Delivery(self._connection, row, send_by, is_passing=passing) for row in rows]
        for each in deliveries:
            if each.row.kind == EARLY_SIGNAL:  # An outage after its start was saved doesn't count.
                each.waited_ms = self._table.ms_until_its_start(each.row)
        prepared = run_blocking(_each(Delivery.prepare, deliveries))
        outcomes = {d: outcome for d, outcome in zip(deliveries, prepared, strict=True) if outcome}
        ready = [
            delivery
            for delivery in deliveries
            if delivery not in outcomes
            and (not delivery.new_pin or self._table.pin(delivery.row, delivery.new_pin))
        ]
        if ready:
            outcomes |= zip(ready, run_blocking(_each(Delivery.send, ready)), strict=True)
        return [(delivery.row, outcome) for delivery, outcome in outcomes.items()]

    def _settle(self, outcomes: Sequence[tuple[Row, Outcome]]) -> set[str]:
        delivered = [row for row, outcome in outcomes if outcome.state is None]
        self._table.delete(delivered)
        self.delivered += len(delivered)
        for row, outcome in outcomes:
            if outcome is MOVED_ON:
                self._table.pin(row, "")
            if outcome in (MOVED_ON, SIGNAL_GOES_FIRST):
                self._table.release(row, WAITING, outcome.reason)
            elif outcome is NOT_STARTED:
                delay = min(max(row.age_ms / 10_000, 0.25), _LONGEST_DELAY_SECONDS)
                self._table.release(row, WAITING, outcome.reason, delay)
            elif outcome.state == WAITING:
                delay = min(0.25 * 2 ** min(row.attempts, 10), _LONGEST_DELAY_SECONDS)
                self._table.release(row, WAITING, outcome.reason, delay)
            elif outcome.state:
                self._table.release(row, outcome.state, outcome.reason)
                logger.error(
                    "Outbox request %d (%s of %r) has failed, and is kept: %s See `outbox status`.",
                    row.id,
                    row.kind,
                    row.workflow_id,
                    outcome.reason,
                )
        if outcomes and all(outcome.is_outage for _, outcome in outcomes):
            raise OutageError(outcomes[0][1].reason)
        return {row.workflow_id for row, outcome in outcomes if not outcome.is_outage}


async def _each(
    step: Callable[[Delivery], Awaitable[T]], deliveries: Sequence[Delivery]
) -> list[T | Outcome]:
    async def guarded(delivery: Delivery) -> T | Outcome:
        try:
            async with asyncio.timeout(_STEP_SECONDS):
                return await step(delivery)
        except Exception as error:
            return outcome_of(error, delivery.row)

    return await asyncio.gather(*map(guarded, deliveries))
