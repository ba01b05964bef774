"""Moving rows to the server, a batch at a time. The quick send and the workers' relays share it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

from tenuto._app.connection import Connection
from tenuto._base.clocks import monotonic
from tenuto._base.loops import run_blocking
from tenuto._base.timings import LEASE_SECONDS
from tenuto._features.outbox.agenda import Agenda
from tenuto._features.outbox.delivery import Delivery
from tenuto._features.outbox.gathering import Gatherer
from tenuto._features.outbox.lines import Lines
from tenuto._features.outbox.outcomes import (
    MOVED_ON,
    NOT_STARTED,
    SIGNAL_GOES_FIRST,
    Outcome,
    outcome_of,
)
from tenuto._features.outbox.table import MISSED, WAITING, OutboxTable, Row

T = TypeVar("T")
logger = logging.getLogger("tenuto.outbox")

_STEP_SECONDS = LEASE_SECONDS / 3
_LONGEST_DELAY_SECONDS = 30
_EARLY_LOOKS_A_SECOND = 20
"""How often all the early signals together look for their workflows, unless there are many."""


class OutageError(Exception):
    """Nothing in a batch reached the server."""


class Relay:
    def __init__(self, connection: Connection, table: OutboxTable) -> None:
        self._connection = connection
        self._table = table
        self.gatherer = Gatherer(connection, table)
        self.agenda = Agenda(table, self.gatherer)
        self._lines = {each: Lines(table, passing=each) for each in (False, True)}
        self._early_signals = _Recent(lambda _: table.count_early_signals(), seconds=10)
        self._starts = _Recent(table.start_saved_ms, seconds=1)
        self.delivered = 0

    def sweep(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """Send all that is due. A long line for one id goes on beside the other ids."""
        self.agenda.look()
        while go_on():
            self.agenda.gather()
            if batch := self.agenda.take():
                self.agenda.go_on_with(self.send(batch))
            elif not self.agenda:
                return

    def send(self, workflow_ids: Collection[str]) -> set[str]:
        """Try the first row of each id. Returns the ids whose next row may now be due."""
        outcomes = self._try_first_rows(workflow_ids, passing=False)
        early = {row.workflow_id for row, outcome in outcomes if outcome is NOT_STARTED}
        moving = self._settle(outcomes, passing=False) - early
        passed = self._try_first_rows(early, passing=True)
        return moving | self._settle(passed, passing=True)

    def _try_first_rows(
        self, workflow_ids: Collection[str], *, passing: bool
    ) -> list[tuple[Row, Outcome]]:
        send_by = monotonic() + LEASE_SECONDS - _STEP_SECONDS
        if not (rows := self._lines[passing].claim(workflow_ids)):
            return []
        deliveries = [Delivery(self._connection, row, send_by, is_passing=passing) for row in rows]
        for each in deliveries:
            if each.has_waited_too_long:  # An outage after its start was saved doesn't count.
                each.waited_ms = self._starts[each.row.workflow_id] - each.row.created_ms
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
        for each in ready:
            if each.receipt:
                key, run_id = each.receipt
                self._table.results.remember(
                    key, self._table.namespace, each.row.workflow_id, run_id
                )
        return [(delivery.row, outcome) for delivery, outcome in outcomes.items()]

    def _settle(self, outcomes: Sequence[tuple[Row, Outcome]], *, passing: bool) -> set[str]:
        delivered = [row for row, outcome in outcomes if outcome.state is None]
        self._table.delete(delivered)
        self.delivered += len(delivered)
        for row, outcome in outcomes:
            if outcome is MOVED_ON:
                self._table.pin(row, "")
            if outcome in (MOVED_ON, SIGNAL_GOES_FIRST):
                self._table.release(row, WAITING, outcome.reason)
            elif outcome is NOT_STARTED:
                longest = max(self._early_signals[""] / _EARLY_LOOKS_A_SECOND, 1)
                delay = min(max(row.age_ms / 10_000, 0.25), longest, _LONGEST_DELAY_SECONDS)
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
        gone = (row for row, outcome in outcomes if outcome.state in (None, MISSED))
        self._lines[passing].note_gone(gone)
        if outcomes and all(outcome.is_outage for _, outcome in outcomes):
            raise OutageError(outcomes[0][1].reason)
        return {row.workflow_id for row, outcome in outcomes if not outcome.is_outage}


class _Recent:
    """The answers of a query that reads many rows, kept for a moment."""

    def __init__(self, ask: Callable[[str], int], *, seconds: float) -> None:
        self._ask, self._seconds = ask, seconds
        self._answers: dict[str, int] = {}
        self._until = 0.0

    def __getitem__(self, key: str) -> int:
        if monotonic() > self._until:
            self._answers, self._until = {}, monotonic() + self._seconds
        if key not in self._answers:
            self._answers[key] = self._ask(key)
        return self._answers[key]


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
