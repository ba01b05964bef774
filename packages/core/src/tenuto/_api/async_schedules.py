"""The async client's handle of a schedule. `./dev generate` writes its blocking twin."""

from contextlib import AbstractContextManager

from temporalio import client

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated, unless_gone
from tenuto._database.open_writes import refuse_amid_writes


class AsyncScheduleHandle:
    """A schedule's handle. If no schedule has its id, calls raise `WorkflowNotFoundError`."""

    id: str
    """The schedule's id."""

    def __init__(self, app: Application, handle: client.ScheduleHandle) -> None:
        self._app = app
        self._handle = handle
        self.id = handle.id

    async def describe(self) -> client.ScheduleDescription:
        """What the server knows of it: its state, its latest runs and its next times."""
        with self._translated():
            return await self._handle.describe()

    async def pause(self, *, note: str | None = None) -> None:
        """Start no more runs until `unpause`. A run that is open goes on."""
        with self._changing():
            await self._handle.pause(note=note)

    async def unpause(self, *, note: str | None = None) -> None:
        """Go on at its next time. The times that it has missed are not made up for."""
        with self._changing():
            await self._handle.unpause(note=note)

    async def trigger(self, *, overlap: client.ScheduleOverlapPolicy | None = None) -> None:
        """Start a run now. By default the server skips it while the last run is open."""
        with self._changing():
            await self._handle.trigger(overlap=overlap)

    async def delete(self) -> None:
        """Remove it, if it exists. A run that is open goes on."""
        with self._changing():
            await unless_gone(self._handle.delete())

    # twin: the same
    def __repr__(self) -> str:
        return f"<handle of schedule {self.id!r}>"

    def _changing(self) -> AbstractContextManager[None]:
        refuse_amid_writes("A change of a schedule")
        return self._translated()

    def _translated(self) -> AbstractContextManager[None]:
        return translated(self._app.connection.endpoint, self.id)
