"""How attempts end, how long they waited and how long they ran. docs/monitoring.md lists these."""

import asyncio

from temporalio.common import MetricMeter
from temporalio.exceptions import CancelledError
from temporalio.runtime import Runtime

from tenuto._app.application import Application
from tenuto._base.clocks import monotonic
from tenuto._base.holds import PAUSED
from tenuto._sdk.activities import completes_later
from tenuto._sdk.service import has_default_runtime
from tenuto._worker.attempt import Attempt
from tenuto._worker.lateness import CancelRequestedError, TimedOutError
from tenuto._worker.reporting import is_retried

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
BUCKETS = {
    f"tenuto_{subject}_{time}_seconds": _SECONDS
    for subject in ("attempt", "job")
    for time in ("wait", "run")
}


class Series:
    """The three series of attempts, or of jobs."""

    def __init__(self, meter: MetricMeter, subject: str) -> None:
        name = f"tenuto_{subject}"
        self._ended = meter.create_counter(f"{name}s_total", f"The {subject}s that have ended")
        self._wait = meter.create_histogram_float(f"{name}_wait_seconds", "The time until it began")
        self._run = meter.create_histogram_float(f"{name}_run_seconds", "The time that it ran")

    def note(self, activity: str, outcome: str, waited: float, ran: float | None) -> None:
        kind = {"activity": activity}
        self._ended.add(1, kind | {"outcome": outcome})
        self._wait.record(max(float(waited), 0.0), kind)
        if ran is not None:
            self._run.record(float(ran), kind)


def series_of(app: Application, subject: str) -> Series | None:
    """None unless the worker has a runtime that may export them."""
    runtime = app.settings.client_options.get("runtime")
    runtime = runtime or (Runtime.default() if has_default_runtime() else None)
    return Series(runtime.metric_meter, subject) if runtime else None


def note_attempt(series: Series, attempt: Attempt, error: BaseException | None) -> None:
    start = attempt.start
    if start.activity_type.startswith("tenuto.") or getattr(error, "type", None) == PAUSED:
        return
    began, due = start.started_time, start.current_attempt_scheduled_time
    waited = (began.ToNanoseconds() - due.ToNanoseconds()) / 1e9 if due.seconds else 0
    series.note(start.activity_type, _outcome(attempt, error), waited, monotonic() - attempt.began)


def _outcome(attempt: Attempt, error: BaseException | None) -> str:
    if error is None or completes_later(error):
        return "completed"
    if attempt.seconds_overdue > 0 or isinstance(error, TimedOutError):
        return "timed_out"
    if isinstance(error, CancelledError | asyncio.CancelledError | CancelRequestedError):
        return "cancelled"
    return "retried" if is_retried(attempt.start, error) else "failed"
