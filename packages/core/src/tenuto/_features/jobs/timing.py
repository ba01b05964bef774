"""In a job: when it is due, how late it is, and when it expires."""

from contextlib import suppress
from datetime import datetime, timedelta

from temporalio import workflow

from tenuto._features.jobs.plan import JobPlan

_NONE = timedelta(0)
_LONG_HISTORY = 2000
_LARGE_HISTORY = 5_000_000


class Timing:
    def __init__(self, plan: JobPlan, waited: timedelta) -> None:
        """`waited` is its time in a batch, before this run."""
        self.plan = plan
        """That of the latest call."""
        self.calls = plan.calls
        """The times of the first and the last debounced call that no run has served."""
        self._started = workflow.now() - wait_for_a_worker() - waited
        self._enqueued = self._due = self._started
        self._lag = _NONE
        """How long the latest debounced call waited for a worker to hear of it."""

    def note_call(self, plan: JobPlan, *, is_for_this_run: bool) -> None:
        now = workflow.now()
        self.plan, self.calls = plan, (self.calls[0] if self.calls else now, now)
        if is_for_this_run:
            self._enqueued = min(max(plan.called_at or now, self._started), now)
            self._lag, self._due = now - self._enqueued, now + self.quiet_in

    @property
    def lateness(self) -> timedelta:
        return workflow.now() - self._due + self._lag

    @property
    def expires_at(self) -> datetime | None:
        if self.plan.rules.expires_at or self.plan.expires is None:
            return self.plan.rules.expires_at
        return self._enqueued + self.plan.expires

    @property
    def life(self) -> timedelta | None:
        return self.expires_at - workflow.now() if self.expires_at else None

    @property
    def has_expired(self) -> bool:
        return self.life is not None and self.life <= _NONE

    @property
    def quiet_in(self) -> timedelta:
        if not self.calls:
            return _NONE
        first, last = self.calls
        due, most = last + (self.plan.debounce or _NONE), self.plan.max_wait
        due = self._before_expiry(due if most is None else min(due, first + most))
        return max(due - workflow.now(), _NONE)

    async def wait_for_its_time(self) -> None:
        """A debounced call ends the wait."""
        due = self.plan.start_at or self._started + (self.plan.start_delay or _NONE)
        self._due = self._due if self.calls else max(self._due, due)
        if (left := self._before_expiry(due) - workflow.now()) > _NONE:
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self.calls), timeout=left)

    async def wait_for_quiet(self) -> bool:
        """Returns False if the history has grown too long to go on waiting in this run."""
        while left := self.quiet_in:
            self._due = workflow.now() + left
            await self._wait_until(self._due)
            if _has_a_long_history():
                return False
        self._due = min(self._due, workflow.now())
        return True

    async def _wait_until(self, due: datetime) -> None:
        """A call that makes it due later sets no new timer, which keeps the history short."""
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: _has_a_long_history() or workflow.now() + self.quiet_in < due,
                timeout=due - workflow.now(),
            )

    def _before_expiry(self, time: datetime) -> datetime:
        return min(time, self.expires_at or time)


def wait_for_a_worker() -> timedelta:
    """The time from this run's start to its first task."""
    return workflow.info().start_time - workflow.info().workflow_start_time


def _has_a_long_history() -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > _LONG_HISTORY
        or info.get_current_history_size() > _LARGE_HISTORY
    )
