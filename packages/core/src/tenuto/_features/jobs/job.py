"""What an app sees of a job's life."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class JobState(StrEnum):
    """Where a job is in its life. Each member equals its name in lower case."""

    UNSENT = "unsent"
    """The job is in the outbox."""
    WAITING = "waiting"
    """The job waits for its time, its turn or a worker."""
    PAUSED = "paused"
    """An operator holds the job back."""
    RUNNING = "running"
    RETRYING = "retrying"
    """An attempt has failed, and the next has not begun."""
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    TERMINATED = "terminated"


@dataclass(frozen=True)
class Job:
    """A job as hooks and an `on_failure` activity get it."""

    id: str
    """The job's id or, for a workflow's call of an activity, that workflow's."""
    name: str
    """The activity's name."""
    arguments: Mapping[str, Any]
    """The arguments that were passed, by name. A job of many items has none."""
    attempt: int = 0
    """The number of the latest attempt, or 0 before the first."""
    state: JobState = JobState.WAITING
    error: str | None = None
    """Why the job has failed, such as "ConnectionError: no route"."""
    is_a_job: bool = field(default=True, compare=False)
    """False for a workflow's call of an activity, and for a standalone activity."""


class Hooks:
    """Code that follows every job. Override what you need, and name the class in `hooks`.

    Each method is ordinary blocking code, and may use the ORM.
    """

    def enqueued(self, job: Job) -> None:
        """Called in the caller, inside its transaction. If it raises, nothing is enqueued."""

    @contextmanager
    def attempt(self, job: Job) -> Iterator[None]:
        """Surrounds each attempt of any activity, inside its scope and outside its transaction."""
        yield

    def ended(self, job: Job) -> None:
        """Called on a worker when a job has completed, failed for good, been cancelled or expired.

        If it raises, it is retried. It can't change the job's outcome.
        """
