"""Erasing closed work. Its histories go last, so that a repeat finds whatever is left."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from temporalio.api.common.v1 import Payload
from temporalio.api.common.v1 import WorkflowExecution as Execution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecution, WorkflowExecutionDescription
from temporalio.common import SearchAttributeKey

from tenuto._app.application import Application
from tenuto._app.rpc_errors import reaches, unless_gone
from tenuto._app.visibility import by_id, quoted
from tenuto._base.errors import TenutoError
from tenuto._features.events.appending import LOG, Owner
from tenuto._features.jobs import names
from tenuto._features.jobs.kept import FailedJob
from tenuto._features.outbox.requests import read_request
from tenuto._features.outbox.table import BATCHED, WAITING, OutboxTable
from tenuto._inspection import standalone
from tenuto._inspection.outbox import tables_if_any
from tenuto._inspection.selection import Selection
from tenuto._payloads.storage import Driver, references_in

NEVER_REACHED = "Logs, backups, the server's archives and the app's own tables are out of reach."
_PAGE = 100
_SCHEDULE = SearchAttributeKey.for_keyword("TemporalScheduledById")


class Run(NamedTuple):
    id: str
    run_id: str


@dataclass
class Eraser:
    app: Application
    out_of_reach: dict[str, None] = field(default_factory=dict)
    """What has been left, in sentences."""

    async def chosen_runs(self, chosen: Selection) -> list[Run]:
        """The chosen runs, open ones too, and those of which only a kept failure is left."""
        runs = [Run(run.id, run.run_id) async for run in chosen.runs()]
        sdk = self.app.connection.client
        if elsewhere := (await sdk.count_workflows(chosen.of_runs())).count - await chosen.count():
            self._leave(f"{elsewhere:,} matching runs are on queues that are not this app's.")
        if not chosen.query:
            runs += [Run(job.id, job.run_id) async for job in chosen.failures(settled_too=True)]
        return [*dict.fromkeys(runs)]

    async def erase_id(self, id: str) -> None:
        """Erase every run that has had this id."""
        sdk = self.app.connection.client
        runs = {run.run_id async for run in sdk.list_workflows(by_id(id)) if run.id == id}
        kept = (
            f"WorkflowType = {quoted(names.KEPT)} AND {by_id(names.kept_id(id, ''), prefix=True)}"
        )
        async for run in sdk.list_workflows(kept):
            if FailedJob.KEY in run.raw_info.memo.fields and (await FailedJob.of(run)).id == id:
                runs.add(run.id.rpartition("/failed-")[2])
        if latest := await self._describe(id):
            runs.add(latest.run_id)
        has_rows = await asyncio.to_thread(self._has_requests, id)
        if await standalone.find(sdk, id):
            self._leave(f"The standalone activity {id!r} stays for the namespace's retention.")
        elif not (runs or has_rows):
            raise TenutoError(f"Nothing has the id {id!r}.")
        await self._erase(id, runs, with_requests=True)

    async def erase_run(self, run: Run) -> bool:
        """Erase one run. The outbox's rows for its id belong to the latest."""
        latest = await self._describe(run.id)
        is_the_latest = not latest or latest.run_id == run.run_id
        await self._erase(run.id, [run.run_id], with_requests=is_the_latest)
        return True

    async def _erase(self, id: str, run_ids: Collection[str], *, with_requests: bool) -> None:
        if latest := await self._describe(id):
            _refuse_if_open(latest, "The work")
        runs: dict[Run, list[Payload]] = {}
        for run_id in run_ids:
            run = await self._describe(id, run_id)
            if run and run.parent_id and (up := await self._describe(run.parent_id)):
                _refuse_if_open(up, "Its parent")
            await self._gather(Run(id, run_id), runs)
            if (
                run
                and latest
                and latest.run_id not in run_ids
                and Owner.of(run) == Owner.of(latest)
            ):
                await self._leave_to(latest, runs)
        await asyncio.to_thread(self._erase_the_apps_part, runs, id if with_requests else None)
        sdk = self.app.connection.client
        for each in reversed(runs):
            execution = Execution(workflow_id=each.id, run_id=each.run_id)
            request = DeleteWorkflowExecutionRequest(
                namespace=sdk.namespace, workflow_execution=execution
            )
            await reaches(sdk.workflow_service.delete_workflow_execution(request, retry=True))

    async def _leave_to(
        self, later: WorkflowExecutionDescription, runs: dict[Run, list[Payload]]
    ) -> None:
        """Spare what a run still needs that continues the erased one, or was reset from it."""
        needed: dict[Run, list[Payload]] = {}
        await self._gather(Run(later.id, later.run_id), needed)
        shared = [each for references in needed.values() for each in references]
        for run in [*runs]:
            runs[run] = [each for each in runs[run] if each not in shared]
            if run in needed:
                del runs[run]

    async def _gather(self, of: Run, runs: dict[Run, list[Payload]]) -> None:
        """Note a run and all that belongs to it, each with its stored payloads."""
        if of in runs:
            return
        sdk, runs[of] = self.app.connection.client, []
        belongings = [await self._describe(names.kept_id(*of))]
        run, handle = await self._describe(*of), sdk.get_workflow_handle(of.id, run_id=of.run_id)
        if run and run.workflow_type not in (names.KEPT, LOG):
            _refuse_if_open(run, "Its child")
        # The server may still be carrying out an earlier `delete`.
        if run and (history := await unless_gone(handle.fetch_history())):
            await self._mind_its_schedule(run, history.events)
            runs[of] += self._own_references(history.events)
            runs[of] += references_in(run.raw_description)  # Heartbeats are only here.
            for each in _relatives(run, history.events):
                await self._gather(each, runs)
            belongings.append(await self._describe(Owner.of(run).log_id))
        for helper in filter(None, belongings):
            await self._gather(Run(helper.id, helper.run_id), runs)

    async def _mind_its_schedule(
        self, run: WorkflowExecution, events: Sequence[HistoryEvent]
    ) -> None:
        """A schedule gives its own input, and the last run's outcome, to its next run."""
        id = run.typed_search_attributes.get(_SCHEDULE)
        if id and await reaches(self.app.connection.client.get_schedule_handle(id).describe()):
            if any(references_in(events[0])) or any(references_in(events[-1])):
                raise TenutoError(
                    f"Delete the schedule {id!r} first: it needs a payload of this run."
                )
            self._leave(f"The schedule {id!r} keeps its arguments, context and last result.")

    def _own_references(self, events: Sequence[HistoryEvent]) -> Iterator[Payload]:
        for event in events:
            if not event.HasField("signal_external_workflow_execution_initiated_event_attributes"):
                yield from references_in(event)
            elif any(references_in(event)):
                self._leave("A stored payload that was signalled belongs to its receiver.")

    def _erase_the_apps_part(self, runs: dict[Run, list[Payload]], id: str | None) -> None:
        with self._tables() as tables:
            for table in tables:
                if id:
                    self._erase_requests(table, id)
                for run in runs:
                    results = table.results.results_of(table.namespace, run.run_id)
                    self._erase_stored(each for each in results if each.external_payloads)
                    table.results.delete_run(table.namespace, run.run_id)
        self._erase_stored(each for references in runs.values() for each in references)

    def _erase_requests(self, table: OutboxTable, id: str) -> None:
        while rows := table.rows_of(table.namespace, id, _PAGE):
            for row in rows:
                entry = table.entry(row.id)
                if (
                    entry
                    and entry.state == WAITING
                    and ("start" in entry.kind or entry.kind == BATCHED)
                ):
                    raise TenutoError(f"The outbox is about to start {id!r}, so it is open work.")
            for row in rows:
                if not table.discard(row.id) and table.entry(row.id):
                    raise TenutoError(f"A relay is sending a request for {id!r}. Try again.")
                with suppress(ValueError):  # A damaged row names nothing.
                    self._erase_stored(references_in(read_request(row)))
        table.results.delete_keys_of(table.namespace, id)

    def _erase_stored(self, references: Iterable[Payload]) -> None:
        storage = self.app.converter.external_storage
        drivers = [each for each in storage.drivers if isinstance(each, Driver)] if storage else []
        for reference in references:
            if not any(driver.erase(reference) for driver in drivers):
                self._leave("Some payloads are in a store from which this app can't delete.")

    def _has_requests(self, id: str) -> bool:
        with self._tables() as tables:
            return any(table.entries_of(id, 1) for table in tables)

    @contextmanager
    def _tables(self) -> Iterator[list[OutboxTable]]:
        with ExitStack() as stack:
            stack.callback(self.app.framework.release_thread)
            yield [*stack.enter_context(tables_if_any(self.app)).values()]

    async def _describe(
        self, id: str, run_id: str | None = None
    ) -> WorkflowExecutionDescription | None:
        handle = self.app.connection.client.get_workflow_handle(id, run_id=run_id)
        return await unless_gone(handle.describe())

    def _leave(self, sentence: str) -> None:
        self.out_of_reach[sentence] = None


def _refuse_if_open(run: WorkflowExecutionDescription, subject: str) -> None:
    if run.close_time:
        return
    if run.workflow_type == names.ENDING:
        raise TenutoError("Its hooks or its on_failure have yet to run. Delete it after them.")
    raise TenutoError(f"{subject} {run.id!r} is open. Cancel or terminate it first.")


def _relatives(run: WorkflowExecutionDescription, events: Sequence[HistoryEvent]) -> Iterator[Run]:
    """A run's children, and the runs that it has continued or that continue it."""
    before = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    after = events[-1].workflow_execution_continued_as_new_event_attributes.new_execution_run_id
    if run.parent_id or run.workflow_type == LOG:  # The list has the others under their own id.
        yield from (Run(run.id, each) for each in (before, after) if each)
    for event in events:
        child = event.child_workflow_execution_started_event_attributes.workflow_execution
        if child.workflow_id:
            yield Run(child.workflow_id, child.run_id)
