"""Choosing an app's work by its type, its context, its cause of failure or a query."""

import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio.client import WorkflowExecution

from tenuto._api.features import HELPERS
from tenuto._app.application import Application
from tenuto._app.visibility import one_of, quoted
from tenuto._base.errors import TenutoError, UnknownNameError, suggest
from tenuto._base.side_queues import failures_queue, features_queue
from tenuto._features.jobs.kept import ARE_KEPT, FailedJob
from tenuto._features.jobs.names import KEPT, activity_of, job_type, types_of
from tenuto._features.maps.items import MAP_PART
from tenuto._payloads.context.searchable import ATTRIBUTE, tag

OPEN, CLOSED = "ExecutionStatus = 'Running'", "ExecutionStatus != 'Running'"
FAILED = one_of("ExecutionStatus", ["Failed", "TimedOut"])
NO_HELPERS = f"WorkflowType NOT IN ({', '.join(map(quoted, [*HELPERS, MAP_PART]))})"
_PAGE_SIZE = 1000


@dataclass(frozen=True)
class Selection:
    """The work that matches all that is given, and any one of the `types`."""

    app: Application
    query: str | None = None
    types: Sequence[str] = ()
    """Names of workflows, and of the activities of jobs."""
    context: Mapping[str, str] = field(default_factory=dict)
    cause: str | None = None
    """Text that a failed job's cause has, in any case."""

    def __post_init__(self) -> None:
        searchable = self.app.settings.searchable_context
        for key in self.context.keys() - searchable:
            setting = self.app.framework.spell_setting("searchable_context")
            raise TenutoError(
                f"Work can't be found by {key!r}, since {setting} doesn't list it. "
                + suggest(key, searchable)
            )
        for name in self.types:
            registry = self.app.registry
            known = [*filter(None, [*registry.workflows_by_name, *registry.declared])]
            if name not in known and not activity_of(name):
                raise UnknownNameError(
                    f"No workflow here is named {name!r}, and no activity. {suggest(name, known)} "
                    f"For the jobs of an activity that has been removed, write {job_type(name)}."
                )

    @property
    def activities(self) -> list[str]:
        """The types as names of activities, each with its other names."""
        named, declared = {activity_of(t) or t for t in self.types}, self.app.registry.declared
        present = {declared[name].present_name for name in named if name in declared}
        return sorted(named | {str(n) for n, of in declared.items() if of.present_name in present})

    def of_runs(self, *more: str) -> str:
        """The query for the runs, on any queue."""
        types = [*self.types, *types_of(self.activities)]
        return self._joined([one_of("WorkflowType", types) if types else NO_HELPERS, *more])

    def of_failures(self, *, settled_too: bool = False) -> str:
        """The query for the kept failures. It doesn't know their causes."""
        own = self.app.settings.task_queue
        queues = [failures_queue(own, each) for each in self.activities]
        any_queue = f"TaskQueue STARTS_WITH {quoted(failures_queue(own, ''))}"
        kind = one_of("WorkflowType", [KEPT]) if settled_too else ARE_KEPT
        return self._joined([kind, one_of("TaskQueue", queues) if queues else any_queue])

    async def count(self, *more: str) -> int:
        """The number of runs on the app's own queues."""
        query = self.of_runs(on_the_queues_of(self.app), *more)
        return (await self.app.connection.client.count_workflows(query)).count

    async def count_failures(self) -> int:
        return (await self.app.connection.client.count_workflows(self.of_failures())).count

    async def runs(self, *more: str) -> AsyncIterator[WorkflowExecution]:
        """Yield the runs on the app's own queues."""
        query = self.of_runs(on_the_queues_of(self.app), *more)
        async for run in self.app.connection.client.list_workflows(query, page_size=_PAGE_SIZE):
            if self.has_the_context(run.typed_search_attributes.get(ATTRIBUTE)):
                yield run

    async def failures(self, *, settled_too: bool = False) -> AsyncGenerator[FailedJob, None]:
        """Yield the kept failures, the latest first."""
        # A query is about a job's own run, which has another type and status.
        matched = {run.run_id async for run in self.runs(FAILED)} if self.query else None
        query = dataclasses.replace(self, query=None).of_failures(settled_too=settled_too)
        async for run in self.app.connection.client.list_workflows(query, page_size=_PAGE_SIZE):
            if not self.has_the_context(run.typed_search_attributes.get(ATTRIBUTE)):
                continue
            job = await FailedJob.of(run)
            is_of_that_cause = (self.cause or "").casefold() in job.cause.casefold()
            if is_of_that_cause and (matched is None or job.run_id in matched):
                yield job

    def has_the_context(self, attributes: Any) -> bool:
        """Whether a run's tags match exactly. A server on SQLite ignores their case."""
        return {tag(*each) for each in self.context.items()} <= set(attributes or ())

    def _joined(self, clauses: list[str]) -> str:
        clauses += [f"{ATTRIBUTE.name} = {quoted(tag(*each))}" for each in self.context.items()]
        return " AND ".join(clauses + [f"({self.query})"] * bool(self.query))


def on_the_queues_of(app: Application) -> str:
    own = app.queues or [app.settings.task_queue]
    return one_of("TaskQueue", [*own, *map(features_queue, own)])
