"""A run's progress, its events, and the semaphores that it waits for.

All of it is in the worker's memory, where a replay rebuilds it. Its queries and signals are taken
out of each activation before the SDK sees it, so the workflow's handlers and the app's
interceptors never meet them.

The SDK's `workflow_streams` would need every workflow to opt in and to carry its log across
continue-as-new, and its readers poll with updates, which add to the history. Here any workflow
can publish, and reading costs the history nothing.
"""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from temporalio import workflow
from temporalio.api.common.v1 import Payload

from tenuto._features.events.messages import EVENTS, NEWS, STATE, Handover, News, Page, Progress
from tenuto._payloads.packing import PART_BYTES, in_parts
from tenuto._sdk.bridge import (
    QueryWorkflow,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowCommand,
)
from tenuto._workflow.run_state import RunState

_PAGE_EVENTS = 5000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class State:
    """The answer to the query STATE."""

    progress: Progress | None = None
    semaphores: list[str] = field(default_factory=list)
    """The keys that it waits for."""


class Live(RunState):
    def __init__(self, info: workflow.Info, *, hears_events: bool) -> None:
        self._queries: list[QueryWorkflow] = []
        self._run_id = info.run_id
        self._before = Handover.read(info.headers)
        # Ids count on from the run's start, so they also grow when a workflow's id is used again.
        began = (info.workflow_start_time - _EPOCH) // timedelta(microseconds=1)
        self._base = max(began, self._before.last_id)
        if info.attempt > 1:  # A retry gets the header of the run that failed.
            self._before = Handover(self._base, info.continued_run_id, self._before.progress)
        self.progress = self._before.progress
        self.semaphores: list[str] = []
        self.events: list[Payload] = []
        self._senders: dict[str, tuple[int, int]] = {}
        """For each sender, the number of its latest news and how many of its events have come."""

    def headers_for_the_next_run(self) -> Mapping[str, Payload]:
        if self.events:
            return Handover(self._base + len(self.events), self._run_id, self.progress).as_headers()
        return dataclasses.replace(self._before, progress=self.progress).as_headers()

    def before(self, activation: WorkflowActivation) -> None:
        """Hear the news in it, and keep its queries until the workflow has run."""
        self._queries, taken = [], []
        for index, job in enumerate(activation.jobs):
            kind = job.WhichOneof("variant")
            if kind == "query_workflow" and job.query_workflow.query_type in (STATE, EVENTS):
                self._queries.append(job.query_workflow)
                taken.append(index)
            elif kind == "signal_workflow" and job.signal_workflow.signal_name == NEWS:
                self._hear(News.read(job.signal_workflow.input[0]))
                taken.append(index)
            elif kind == "resolve_activity":
                metadata = job.resolve_activity.result.completed.result.metadata
                if NEWS in metadata:
                    self._hear(News.read(Payload(data=metadata.pop(NEWS))))
        for index in reversed(taken):
            del activation.jobs[index]

    def after(
        self, activation: WorkflowActivation, completion: WorkflowActivationCompletion
    ) -> None:
        if self._queries and not completion.HasField("failed"):
            completion.successful.commands.extend(map(self._answer, self._queries))

    def _answer(self, query: QueryWorkflow) -> WorkflowCommand:
        if query.query_type == EVENTS:
            payload = self._page(after=int(query.arguments[0].data)).as_payload()
        else:
            state = json.dumps(dataclasses.asdict(State(self.progress, self.semaphores)))
            payload = Payload(metadata={"encoding": b"json/plain"}, data=state.encode())
        command = WorkflowCommand()
        command.respond_to_query.query_id = query.query_id
        command.respond_to_query.succeeded.response.CopyFrom(payload)
        return command

    def _hear(self, news: News) -> None:
        number, count = self._senders.get(news.sender, (0, 0))
        if news.number > number:
            self.events += news.events[count - news.first :]
            self.progress = news.progress or self.progress
            self._senders[news.sender] = news.number, max(count, news.first + len(news.events))

    def _page(self, after: int) -> Page:
        skipped = max(after - self._base, 0)
        rest = ([each] for each in self.events[skipped : skipped + _PAGE_EVENTS])
        events = [each for [each] in next(in_parts(rest, _PAGE_EVENTS, PART_BYTES), [])]
        return Page(
            events=events,
            progress=self.progress,
            after=self._base + skipped,
            has_more=skipped + len(events) < len(self.events),
            earlier_run=self._before.run if after < self._before.last_id else None,
        )
