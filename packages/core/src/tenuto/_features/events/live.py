"""A run's progress, the events that it keeps, and the semaphores that it waits for.

All of it is in the worker's memory, where a replay rebuilds it. Its queries are taken out of each
activation before the SDK sees it, so the workflow's handlers and the app's interceptors never meet
them. A log keeps events, and so does a run for those that it had before it had a log.
"""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from temporalio import workflow
from temporalio.api.common.v1 import Payload

from tenuto._app.application import Application
from tenuto._features.events.appending import Owner, append
from tenuto._features.events.messages import (
    EVENTS,
    LOGGED,
    MOST_BUNDLED,
    NEWS,
    STATE,
    Entry,
    Handover,
    News,
    Page,
    Progress,
    Task,
    in_bundles,
    microseconds,
)
from tenuto._sdk.bridge import (
    QueryWorkflow,
    SetPatchMarker,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowCommand,
)
from tenuto._workflow.run_state import Errand, RunState

Senders: TypeAlias = dict[str, tuple[int, int]]
"""For each sender, the number of its latest news and how many of its events have come."""


@dataclass(frozen=True)
class State:
    """The answer to the query STATE."""

    progress: Progress | None = None
    semaphores: list[str] = field(default_factory=list)
    """The keys that the run waits for."""
    progress_at: int = 0


class Live(RunState):
    def __init__(self, info: workflow.Info, *, hears_events: bool) -> None:
        self._info = info
        self._queries: list[QueryWorkflow] = []
        self._before = Handover.read(info.headers)
        self._base = max(microseconds(info.workflow_start_time), self._before.last_id)
        if info.attempt > 1:  # A retry gets the header of the run that failed.
            self._before = dataclasses.replace(
                self._before, last_id=self._base, run=info.continued_run_id
            )
        self._progress, self._progress_at = self._before.progress, self._before.progress_at
        self._task = Task(info.run_id, 0, 0)
        self._published_in_this_task = 0
        self._has_a_log = self._is_replaying = False
        self._for_the_log: list[Payload] = []
        self.semaphores: list[str] = []
        self.events: list[Payload] = []
        self.senders: Senders = {}
        self.is_behind = False
        """Whether a log has entries that it has not taken yet."""

    def set_progress(self, progress: Progress, at: int | None = None) -> None:
        if at is None or at >= self._progress_at:
            self._progress, self._progress_at = progress, at or self._task.started

    def publish(self, events: Sequence[Payload]) -> None:
        if not self._is_replaying:
            self._for_the_log += events
        elif not self._has_a_log:
            self.events += events

    def hear(self, news: News, at: int | None = None) -> Sequence[Payload]:
        """Take the news' progress, and return those of its events that have not come before."""
        number, count = self.senders.get(news.sender, (0, 0))
        if news.number <= number:
            return ()
        if news.progress:
            self.set_progress(news.progress, at)
        self.senders.pop(news.sender, None)  # So that the latest are last.
        self.senders[news.sender] = news.number, max(count, news.first + len(news.events))
        return news.events[max(count - news.first, 0) :]

    def headers_for_the_next_run(self) -> Mapping[str, Payload]:
        last_id, run = self._before.last_id, self._before.run
        if self.events:
            last_id, run = self._base + len(self.events), self._info.run_id
        return Handover(last_id, run, self._progress, self._progress_at).as_headers()

    def before(self, activation: WorkflowActivation) -> None:
        """Hear the activation's news, and keep its queries until the workflow has run."""
        self._is_replaying = activation.is_replaying
        if activation.history_length != self._task.event_id:
            started = activation.timestamp.ToNanoseconds()
            self._task = Task(self._info.run_id, activation.history_length, started)
            self._published_in_this_task = 0
        self._queries, taken = [], []
        for index, job in enumerate(activation.jobs):
            kind = job.WhichOneof("variant")
            if kind == "query_workflow" and job.query_workflow.query_type in (STATE, EVENTS):
                self._queries.append(job.query_workflow)
                taken.append(index)
            elif kind == "notify_has_patch" and job.notify_has_patch.patch_id == LOGGED:
                self._has_a_log = True
                taken.append(index)
            elif kind == "signal_workflow" and job.signal_workflow.signal_name == NEWS:
                self.publish(self.hear(News.read(job.signal_workflow.input[0])))
                taken.append(index)
            elif kind == "resolve_activity":
                metadata = job.resolve_activity.result.completed.result.metadata
                if NEWS in metadata:
                    self.publish(self.hear(News.read(Payload(data=metadata.pop(NEWS)))))
        for index in reversed(taken):
            del activation.jobs[index]

    def after(
        self, activation: WorkflowActivation, completion: WorkflowActivationCompletion
    ) -> Errand | None:
        events, self._for_the_log = self._for_the_log, []
        if completion.HasField("failed"):
            return None
        if self._queries:
            completion.successful.commands.extend(map(self._answer, self._queries))
        if not events:
            return None
        if not self._has_a_log:
            # As deprecated, the marker troubles no replay that lacks this command.
            marker = WorkflowCommand(
                set_patch_marker=SetPatchMarker(patch_id=LOGGED, deprecated=True)
            )
            completion.successful.commands.insert(0, marker)
            self._has_a_log = True
        first = self._published_in_this_task
        self._published_in_this_task += len(events)
        return functools.partial(self._send, self._task, first, events)

    async def _send(self, task: Task, first: int, events: list[Payload], app: Application) -> None:
        info, sender = self._info, " ".join(map(str, task))
        owner = Owner(info.workflow_id, info.first_execution_run_id)
        for some in in_bundles(events):
            entry = Entry(events=some, sender=sender, number=first + 1, first=first, task=task)
            await append(app, owner, info.task_queue, entry)
            first += len(some)

    def _answer(self, query: QueryWorkflow) -> WorkflowCommand:
        if query.query_type == EVENTS:
            payload = self._page(after=int(query.arguments[0].data)).as_payload()
        else:
            state = dataclasses.asdict(State(self._progress, self.semaphores, self._progress_at))
            payload = Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(state).encode())
        command = WorkflowCommand()
        command.respond_to_query.query_id = query.query_id
        command.respond_to_query.succeeded.response.CopyFrom(payload)
        return command

    def _page(self, after: int) -> Page:
        skipped = max(after - self._base, 0)
        events = next(in_bundles(self.events[skipped : skipped + MOST_BUNDLED]), [])
        return Page(
            events=events,
            progress=self._progress,
            progress_at=self._progress_at,
            after=self._base + skipped,
            has_more=self.is_behind or skipped + len(events) < len(self.events),
            earlier_run=self._before.run if after < self._before.last_id else None,
        )
