"""The work that a page's filters choose. A failed job is found by its kept failure."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from temporalio.client import WorkflowExecution

from tenuto._app.application import Application
from tenuto._app.visibility import quoted
from tenuto._features.jobs.kept import FailedJob
from tenuto._features.jobs.names import KEPT, activity_of
from tenuto._inspection.causes import has_the_key
from tenuto._inspection.listings import (
    ALL_JOBS,
    ARE_NO_JOBS,
    PAGE_SIZE,
    PATIENCE,
    STUCK,
    Filters,
    by_key,
    jobs_not_kept,
    page_of,
    token_of,
)
from tenuto._inspection.selection import FAILED, OPEN, Selection, on_the_queues_of
from tenuto._inspection.situations import Situation, Situations
from tenuto._payloads.context.searchable import ATTRIBUTE

_MOST_PAGES = 10
_WANTED = {STUCK: ("stuck", "paused"), "Failed": ("failed", "timed out")}


@dataclass(frozen=True)
class Search:
    app: Application
    id_prefix: str = ""
    status: str = ""
    type: str = ""
    """A workflow's name, "job:" and an activity's, or "job:" alone for all jobs."""
    cause: str = ""
    """The key of a failed job's cause."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    context: Mapping[str, str] = field(default_factory=dict)

    @property
    def query(self) -> str:
        """For the list, which has the runs of the namespace's other apps too."""
        if self.status == "Failed":
            return self.query_for_failures(with_workflows=True)
        status = "Running" if self.status == STUCK else self.status
        return self._of_runs(*[f"ExecutionStatus = {quoted(status)}"] * bool(status))

    @property
    def query_for_open(self) -> str:
        return self._of_runs(OPEN, on_the_queues_of(self.app))

    def query_for_failures(self, *more: str, with_workflows: bool) -> str:
        choices = []
        if not self.type or self.type.startswith(ALL_JOBS):
            choices.append(" AND ".join([self._selection.of_failures(), *self._clauses]))
        kinds = [ARE_NO_JOBS] * with_workflows + [f"({jobs_not_kept(self.app)})"]
        if not self.cause:
            choices.append(self._of_runs(FAILED, f"({' OR '.join(kinds)})", *more))
        return " OR ".join(f"({each})" for each in choices) or "WorkflowId = ''"

    async def matches(self, run: WorkflowExecution) -> bool:
        """Checks what a query can't say exactly."""
        if not self._selection.has_the_context(run.typed_search_attributes.get(ATTRIBUTE)):
            return False
        if not (job := await kept_in(run)):
            return run.id.startswith(self.id_prefix)
        return job.id.startswith(self.id_prefix) and (
            not self.cause or has_the_key(job.cause, self.cause)
        )

    async def page(self, page: str) -> tuple[list[Situation], str]:
        """A page of the list, and the `page` after it. It may take several of the server's."""
        sdk, found = self.app.connection.client, list[Situation]()
        situations, wanted = Situations(self.app), _WANTED.get(self.status)
        listed = sdk.list_workflows(
            self.query, page_size=PAGE_SIZE, next_page_token=token_of(page), rpc_timeout=PATIENCE
        )

        async def situation(run: WorkflowExecution) -> Situation:
            job = await kept_in(run)
            return Situation.of_kept(run, job) if job else await situations.of(run)

        for _ in range(_MOST_PAGES):
            await listed.fetch_next_page()
            runs = [run for run in listed.current_page or () if await self.matches(run)]
            for each in await asyncio.gather(*map(situation, runs)):
                found += [each] * (each.state in wanted if wanted else each.state != "superseded")
            if len(found) > PAGE_SIZE // 2 or not listed.next_page_token:
                break
        return found, page_of(listed.next_page_token)

    @property
    def _selection(self) -> Selection:
        return Selection(
            self.app, types=[self.type] * bool(activity_of(self.type)), context=self.context
        )

    @property
    def _clauses(self) -> list[str]:
        return Filters(self.id_prefix, attributes=by_key(self.app, self.attributes)).particulars

    def _of_runs(self, *more: str) -> str:
        is_named_here = self.type and not activity_of(self.type)
        kind = [Filters(workflow=self.type).query] if is_named_here else []
        return self._selection.of_runs(*kind, *self._clauses, *more)


async def kept_in(run: WorkflowExecution) -> FailedJob | None:
    is_kept = run.workflow_type == KEPT and FailedJob.KEY in run.raw_info.memo.fields
    return await FailedJob.of(run) if is_kept else None
