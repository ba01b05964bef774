"""Reading a workflow's events as they come: first any that its runs keep, and then its log."""

import asyncio
from collections.abc import AsyncIterator

from temporalio.client import WorkflowQueryFailedError

from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.clocks import monotonic
from tenuto._base.durations import Duration
from tenuto._client.waiting import wait_for
from tenuto._features.events.appending import Owner
from tenuto._features.events.messages import Event, Progress
from tenuto._features.events.pages import LONGEST_PAUSE, SHORTEST_PAUSE, Pages
from tenuto._features.events.shared_calls import shared


class Follower:
    def __init__(self, connection: Connection, id: str, run_id: str | None, after: int) -> None:
        self.id = id
        self.has_ended = False
        self.asks_a_worker = True
        self._connection = connection
        self._own = Pages(connection, id, run_id, after)
        self._has_read_its_own = False
        self._log: Pages | None = None
        self._last_change = monotonic()

    @property
    def run_id(self) -> str | None:
        return self._own.run_id

    @property
    def progress(self) -> Progress | None:
        """The later of what the workflow and its running activities have said."""
        both = [self._own.progress, *([self._log.progress] if self._log else [])]
        return max(both, key=lambda each: each[0])[1]

    async def events(self, timeout: Duration | None) -> AsyncIterator[Event]:
        while not self.has_ended:
            for event in await wait_for(self._next_events, self._connection, self.id, timeout):
                yield event

    async def pause(self) -> None:
        """Wait between two looks, and longer while nothing happens."""
        log = self._log
        if self._own.is_waiting if log is None or log.has_ended else log.is_waiting:
            quiet = monotonic() - self._last_change
            await asyncio.sleep(min(max(quiet / 10, SHORTEST_PAUSE), LONGEST_PAUSE))

    async def look(self) -> list[Event]:
        """The next events, if there are any. A look that is cancelled loses nothing."""
        progress = self.progress
        events = [] if self._own.has_ended else await self._look_at_its_runs()
        self._has_read_its_own |= self._own.is_complete
        if self._has_read_its_own and not events:
            events = await self._look_at_its_log()
        if events or progress != self.progress:
            self._last_change = monotonic()
        return events

    async def _next_events(self) -> list[Event]:
        while not self.has_ended:
            await self.pause()
            if events := await self.look():
                return events
        return []

    async def _look_at_its_runs(self) -> list[Event]:
        try:
            return await self._own.look(asks=self.asks_a_worker)
        except WorkflowQueryFailedError:  # Its code may no longer replay, and its log needs none.
            if not await self._find_the_log():
                raise
        return await self._own.look(asks=False)

    async def _look_at_its_log(self) -> list[Event]:
        is_last, events = self._own.has_ended, []
        log = await self._find_the_log()
        if log and not log.has_ended:
            events = await log.look(asks=self.asks_a_worker, is_last=is_last)
            self._own.after = max(self._own.after, log.after)
            if log.has_ended:
                return events  # If it was terminated, the next look finds the one that follows it.
        self.has_ended = is_last and not events and (log is None or log.is_complete)
        return events

    async def _find_the_log(self) -> Pages | None:
        """Look for a log until there is one, and for another if that has been terminated."""
        if self._own.run and (self._log is None or self._log.has_ended):
            id = Owner.of(self._own.run).log_id
            handle = self._connection.client.get_workflow_handle(id)
            key = (self._connection, id, self._own.has_ended)
            run = await shared(key, SHORTEST_PAUSE, lambda: unless_gone(handle.describe()))
            if run and not (self._log and self._log.run_id == run.run_id):
                self._log = Pages(self._connection, id, run.run_id, self._own.after)
        return self._log
