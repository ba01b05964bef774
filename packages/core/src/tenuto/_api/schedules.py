"""The blocking twin of async_schedules.py. `./dev generate` writes it."""

# mypy: disable-error-code="no-any-return"
from temporalio import client

from tenuto._api.async_schedules import AsyncScheduleHandle
from tenuto._client.bridge import block


class ScheduleHandle:
    """A schedule's handle. If no schedule has its id, calls raise `WorkflowNotFoundError`."""

    id: str
    """The schedule's id."""

    def __init__(self, original: AsyncScheduleHandle) -> None:
        self._async = original
        self.id = original.id

    def describe(self) -> client.ScheduleDescription:
        """What the server knows of it: its state, its latest runs and its next times."""
        return block(
            self._async.describe,
        )

    def pause(self, *, note: str | None = None) -> None:
        """Start no more runs until `unpause`. A run that is open goes on."""
        block(self._async.pause, note=note)

    def unpause(self, *, note: str | None = None) -> None:
        """Go on at its next time. The times that it has missed are not made up for."""
        block(self._async.unpause, note=note)

    def trigger(self, *, overlap: client.ScheduleOverlapPolicy | None = None) -> None:
        """Start a run now. By default the server skips it while the last run is open."""
        block(self._async.trigger, overlap=overlap)

    def delete(self) -> None:
        """Remove it, if it exists. A run that is open goes on."""
        block(
            self._async.delete,
        )

    def __repr__(self) -> str:
        return f"<handle of schedule {self.id!r}>"
