"""Reading a workflow's events and progress as they come, from run to run.

A reader watches the length of the history, which needs no worker, and asks a worker only when
that has changed. It keeps no task between two looks, so each may run on another event loop.
"""

import asyncio
import time
from collections.abc import AsyncIterator

from temporalio import client
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.durations import Duration
from tenuto._client.waiting import until_a_worker_answers, wait_for
from tenuto._features.events.messages import EVENTS, Event, Page, Progress
from tenuto._features.events.shared_calls import shared

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 0.4
_Status = client.WorkflowExecutionStatus


class Follower:
    def __init__(self, connection: Connection, id: str, run_id: str | None, after: int) -> None:
        self.id, self.run_id = id, run_id
        self.progress: Progress | None = None
        self.has_ended = False
        self.asks_a_worker = True
        self._connection = connection
        self._after = after
        self._later_runs: list[str] = []
        self._visited: set[str] = set()
        self._history_length = 0
        """The history's length at the last complete read."""
        self._last_change = time.monotonic()

    async def events(self, timeout: Duration | None) -> AsyncIterator[Event]:
        while not self.has_ended:
            for event in await wait_for(self._next_events, self._connection, self.id, timeout):
                yield event

    async def pause(self) -> None:
        """Between two looks. It grows while nothing happens."""
        if self._history_length:
            quiet = time.monotonic() - self._last_change
            await asyncio.sleep(min(max(quiet / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))

    async def look(self) -> list[Event]:
        """The next events, if there are any. A look that is cancelled loses nothing."""
        run = await self._describe()
        if run is None:  # An earlier run has passed the namespace's retention.
            self._go_to(self._later_runs.pop())
            return []
        self.run_id = run.run_id
        if run.history_length == self._history_length and not run.close_time:
            return []
        page = await self._page(run) if self.asks_a_worker else None
        if page and page.earlier_run and page.earlier_run not in self._visited:
            self._visited.add(page.earlier_run)
            self._later_runs.append(run.run_id)
            self._go_to(page.earlier_run)
            return []
        if page and not self._later_runs:
            self.progress = page.progress
        if page and page.events:
            return self._take(page, run)
        if not run.close_time:
            self._history_length, self._last_change = run.history_length, time.monotonic()
        elif next_run := self._later_runs.pop() if self._later_runs else await self._sequel(run):
            self._visited.add(run.run_id)
            self._go_to(next_run)
        else:
            self.has_ended = True
        return []

    async def _next_events(self) -> list[Event]:
        while not self.has_ended:
            await self.pause()
            if events := await self.look():
                return events
        return []

    def _take(self, page: Page, run: client.WorkflowExecutionDescription) -> list[Event]:
        values = self._connection.client.data_converter.payload_converter.from_payloads(page.events)
        self._after, self._last_change = page.after + len(values), time.monotonic()
        self._history_length = 0 if page.has_more or run.close_time else run.history_length
        return [Event(id, value) for id, value in enumerate(values, page.after + 1)]

    def _go_to(self, run_id: str) -> None:
        self.run_id, self._history_length = run_id, 0

    @property
    def _handle(self) -> client.WorkflowHandle[object, object]:
        return self._connection.client.get_workflow_handle(self.id, run_id=self.run_id)

    async def _describe(self) -> client.WorkflowExecutionDescription | None:
        if self._later_runs:
            return await unless_gone(self._handle.describe())
        if not self.run_id:  # Its latest run may have begun a moment ago.
            return await self._handle.describe()
        key = (self._connection, self.run_id)
        return await shared(key, _SHORTEST_PAUSE, self._handle.describe)

    async def _page(self, run: client.WorkflowExecutionDescription) -> Page | None:
        async def ask() -> Page | None:
            try:
                answer = await until_a_worker_answers(
                    lambda: self._handle.query(EVENTS, self._after, result_type=RawValue)
                )
            except RPCError as error:
                if error.status is not RPCStatusCode.FAILED_PRECONDITION:
                    raise
                return None  # It has not begun, or its task is failing.
            return Page.read(answer.payload)

        key = (self._connection, run.run_id, run.history_length, self._after)
        return await shared(key, 2 * _LONGEST_PAUSE, ask)

    async def _sequel(self, run: client.WorkflowExecutionDescription) -> str | None:
        """The run that continues or retries it."""
        if run.status not in (_Status.CONTINUED_AS_NEW, _Status.FAILED, _Status.TIMED_OUT):
            return None
        closing = client.WorkflowHistoryEventFilterType.CLOSE_EVENT
        event = await anext(self._handle.fetch_history_events(event_filter_type=closing))
        return str(getattr(event, str(event.WhichOneof("attributes"))).new_execution_run_id)
