"""The workflow that hands out the turns of one rate. Change it only behind `workflow.patched`.

The server splits a rate among a queue's partitions, which each let a call through at once and
then wait four times as long. That is no way to keep a low rate, so workers take turns here.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from temporalio import workflow

GATE = "tenuto.rate.v1"
TAKE = "tenuto.rate.take.v1"

_BOOKED_AHEAD = timedelta(seconds=0.5)
_IDLE = timedelta(seconds=30)
_LONG_HISTORY = 2000


class Turn(NamedTuple):
    is_granted: bool
    seconds: float
    """How long until the turn begins or, if it is not granted, until one is free."""


@workflow.defn(name=GATE, sandboxed=False)
class Gate:
    @workflow.init
    def __init__(self, free_at: datetime | None = None, latest: str = "") -> None:
        self._free_at = free_at or workflow.now()
        self._latest = latest
        """The worker that has had the latest turn."""

    @workflow.run
    async def run(self, free_at: datetime | None = None, latest: str = "") -> None:
        while (left := self._free_at + _IDLE - workflow.now()) > timedelta(0):
            with suppress(TimeoutError):
                await workflow.wait_condition(_has_a_long_history, timeout=left)
                workflow.continue_as_new(args=[self._free_at, self._latest])

    @workflow.update(name=TAKE)
    def take(self, worker: str, seconds: float, is_late: bool) -> Turn:
        """A worker that `is_late` has not used its last turn, which moves if no other has come."""
        now = workflow.now()
        begins = now if is_late and worker == self._latest else max(self._free_at, now)
        if begins - now <= _BOOKED_AHEAD:
            self._free_at, self._latest = begins + timedelta(seconds=seconds), worker
            return Turn(True, (begins - now).total_seconds())
        return Turn(False, (begins - now - _BOOKED_AHEAD / 2).total_seconds())


def _has_a_long_history() -> bool:
    return workflow.info().get_current_history_length() > _LONG_HISTORY
