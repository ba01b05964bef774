"""Reading the events and the progress that one workflow keeps, from run to run.

A reader watches the length of the history, which needs no worker, and asks a worker only when
that has changed. It keeps no task between two looks, so each may run on another event loop.
"""

import asyncio

from temporalio import client
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import unless_gone
from tenuto._client.waiting import until_a_worker_answers
from tenuto._features.events.messages import EVENTS, Event, Page, Progress
from tenuto._features.events.shared_calls import shared

SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 0.4
_Status = client.WorkflowExecutionStatus


class Pages:
    def __init__(self, connection: Connection, id: str, run_id: str | None, after: int) -> None:
        self.id, self.run_id, self.after = id, run_id, after
        self.run: client.WorkflowExecutionDescription | None = None
        self.progress: tuple[int, Progress | None] = (0, None)
        """The latest progress, after the time at which it was set."""
        self.has_ended = False
        self.is_complete = False
        """Whether the last look has left nothing to read, for now."""
        self._connection = connection
        self._later_runs: list[str] = []
        self._visited: set[str] = set()
        self._history_length = 0
        """The history's length at the last complete read."""
        self._patience = 2.0

    async def look(self, *, asks: bool = True, is_last: bool = False) -> list[Event]:
        """The next events, if there are any. A look that is cancelled loses nothing.

        A look that `is_last` sees all that the workflow had been sent before the first such look.
        """
        run = await self._describe(is_last)
        if run is None:  # An earlier run has passed the namespace's retention.
            self._go_to(self._later_runs.pop())
            return []
        self.run, self.run_id = run, run.run_id
        if run.history_length == self._history_length and not (run.close_time or is_last):
            return []
        self.is_complete = False
        is_stuck = run.raw_description.pending_workflow_task.attempt > 1
        try:
            page = await self._page(run, is_last) if asks and not is_stuck else None
        except TimeoutError:  # Its task may have begun to fail, which the next look will see.
            self._patience *= 2
            return []
        if page and page.earlier_run and page.earlier_run not in self._visited:
            self._visited.add(page.earlier_run)
            self._later_runs.append(run.run_id)
            self._go_to(page.earlier_run)
            return []
        if page and not self._later_runs:
            self.progress = page.progress_at, page.progress
        if page and page.events:
            return self._take(page, run)
        if not run.close_time:
            self._history_length = run.history_length
            self.is_complete = not page.has_more if page else not (is_last and asks)
        elif next_run := self._later_runs.pop() if self._later_runs else await self._sequel(run):
            self._visited.add(run.run_id)
            self._go_to(next_run)
        else:
            self.has_ended = self.is_complete = True
        return []

    @property
    def is_waiting(self) -> bool:
        """Whether another look at once would find nothing new."""
        return bool(self._history_length)

    def _take(self, page: Page, run: client.WorkflowExecutionDescription) -> list[Event]:
        values = self._connection.client.data_converter.payload_converter.from_payloads(page.events)
        self.after = page.after + len(values)
        self.is_complete = not (page.has_more or run.close_time)
        self._history_length = run.history_length if self.is_complete else 0
        return [Event(id, value) for id, value in enumerate(values, page.after + 1)]

    def _go_to(self, run_id: str) -> None:
        self.run_id, self._history_length = run_id, 0

    @property
    def _handle(self) -> client.WorkflowHandle[object, object]:
        return self._connection.client.get_workflow_handle(self.id, run_id=self.run_id)

    async def _describe(self, is_last: bool) -> client.WorkflowExecutionDescription | None:
        if self._later_runs:
            return await unless_gone(self._handle.describe())
        if not self.run_id:  # Its latest run may have begun a moment ago.
            return await self._handle.describe()
        key = (self._connection, self.run_id, is_last)
        return await shared(key, SHORTEST_PAUSE, self._handle.describe)

    async def _page(self, run: client.WorkflowExecutionDescription, is_last: bool) -> Page | None:
        async def ask() -> Page | None:
            try:
                answer = await until_a_worker_answers(
                    lambda: self._handle.query(EVENTS, self.after, result_type=RawValue)
                )
            except RPCError as error:
                if error.status is not RPCStatusCode.FAILED_PRECONDITION:
                    raise
                return None  # It has not begun, or its task is failing.
            return Page.read(answer.payload)

        key = (self._connection, run.run_id, run.history_length, self.after, is_last)
        async with asyncio.timeout(None if run.close_time else self._patience):
            return await shared(key, 2 * LONGEST_PAUSE, ask)

    async def _sequel(self, run: client.WorkflowExecutionDescription) -> str | None:
        """The run that continues or retries this one."""
        if run.status not in (_Status.CONTINUED_AS_NEW, _Status.FAILED, _Status.TIMED_OUT):
            return None
        closing = client.WorkflowHistoryEventFilterType.CLOSE_EVENT
        event = await anext(self._handle.fetch_history_events(event_filter_type=closing))
        return str(getattr(event, str(event.WhichOneof("attributes"))).new_execution_run_id)
