"""Attempts that outlive their timeout: they are logged, cancelled, and counted against /live."""

import asyncio
import logging
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

from tenuto._base.timings import STALLED_SECONDS
from tenuto._sdk.activities import Attempts
from tenuto._sdk.workflows import Activations
from tenuto._worker.attempt import Attempt
from tenuto._worker.monitor import AttemptMonitor
from tenuto._worker.reporting import tell_observers

logger = logging.getLogger("tenuto.activity")

# The server's own timer may be this late, and would take a result until then.
_GRACE_SECONDS = 1
_FRAMES_SHOWN = 8


@dataclass
class Slots:
    """The slots of one of the SDK's workers."""

    attempts: Attempts
    monitor: AttemptMonitor
    for_detached: AttemptMonitor
    """The monitor of attempts within another, which hold no slots of their own."""
    remote: int
    local: int
    activations: Activations
    for_workflows: int
    """How many blocked workflows can keep all others waiting."""

    @property
    def running(self) -> list[Attempt]:
        return list(self.monitor.running.values())

    @property
    def are_stuck(self) -> bool:
        """Whether what hangs keeps all other work of its kind waiting. Any thread may ask."""
        overdue = [each for each in self.running if each.is_overdue]
        local = sum(each.start.is_local for each in overdue)
        return (
            local >= self.local
            or len(overdue) - local >= self.remote
            or self.activations.older_than(STALLED_SECONDS) >= self.for_workflows
        )

    def cancel_all(self) -> None:
        for token in list(self.monitor.running):
            self.attempts.cancel(token)

    def see_to_overdue(self) -> None:
        for token, attempt in list(self.monitor.running.items()):
            if not attempt.is_overdue and attempt.seconds_overdue > _GRACE_SECONDS:
                attempt.is_overdue = True
                attempt.context.run(_report, attempt)
                self.attempts.cancel(token, is_timed_out=True)


def _report(attempt: Attempt) -> None:
    start, ids = attempt.start, attempt.ids
    stack = traceback.StackSummary.extract((f, f.f_lineno) for f in _frames(attempt))
    where = "".join(traceback.format_list(stack[-_FRAMES_SHOWN:])).rstrip()
    logger.error(
        "Activity %s (id %s) has outlived its timeout on attempt %d, and holds its slot until it "
        "ends. It is now cancelled. Workflow %r, run %s. It is here:\n%s",
        start.activity_type,
        start.activity_id,
        start.attempt,
        ids["workflow_id"],
        ids["workflow_run_id"],
        where,
        extra={"temporal_activity": ids},
    )
    is_the_last = attempt.is_the_last
    if not (ids["workflow_id"] and (is_the_last or not attempt.has_time_for_another)):
        error = TimeoutError(f"{start.activity_type} has timed out here:\n{where}")
        tell_observers(attempt, error, is_final=is_the_last)


def _frames(attempt: Attempt) -> Iterator[FrameType]:
    """The attempt's frames, from the outermost in."""
    if isinstance(attempt.runs_on, asyncio.Task):
        waiting: object = attempt.runs_on.get_coro()
        while frame := getattr(waiting, "cr_frame", None) or getattr(waiting, "ag_frame", None):
            yield frame
            waiting = getattr(waiting, "cr_await", None) or getattr(waiting, "ag_await", None)
    elif innermost := sys._current_frames().get(attempt.runs_on or 0):
        yield from reversed([frame for frame, _ in traceback.walk_stack(innermost)])
