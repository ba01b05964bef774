"""Changing all that match, in slices that are each short enough for a web request.

The server's page token marks the place. What fails again meanwhile is listed before it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from temporalio.client import WorkflowExecution

from tenuto._app.rpc_errors import reaches
from tenuto._base.clocks import monotonic
from tenuto._base.errors import TenutoError
from tenuto._inspection import retrying, stopping
from tenuto._inspection.bulk import for_each
from tenuto._inspection.erasing import Eraser, Run
from tenuto._inspection.listings import ALL_JOBS, PATIENCE, page_of, token_of
from tenuto._inspection.pausing import Pause
from tenuto._inspection.reports import Summary
from tenuto._inspection.retrying import Failure, Outcome
from tenuto._inspection.searching import Search, kept_in
from tenuto._inspection.selection import Selection, on_the_queues_of

_RUNS_AT_A_TIME = 50
_SLICE_SECONDS = 6
_MOST_READ_TO_COUNT = 2000


@dataclass
class Slice:
    changed: int = 0
    refusals: list[str] = field(default_factory=list)
    next_page: str = ""


@dataclass(frozen=True)
class Sweep:
    search: Search
    query: str
    change: Callable[[WorkflowExecution], Awaitable[bool]]
    """It is safe to repeat, and returns whether there was anything to do."""
    query_to_count: str = ""

    async def count(self) -> int:
        """The most runs that it will change."""
        sdk = self.search.app.connection.client
        query = self.query_to_count or self.query
        count = (await sdk.count_workflows(query, rpc_timeout=PATIENCE)).count
        if not self.search.cause or count > _MOST_READ_TO_COUNT:
            return count
        return sum([await self.search.matches(run) async for run in sdk.list_workflows(self.query)])

    async def go_on(self, page: str, done: Slice) -> None:
        """Change a slice. `done` is true also if an outage ends it."""
        app, deadline = self.search.app, monotonic() + _SLICE_SECONDS
        listed = app.connection.client.list_workflows(
            self.query,
            page_size=_RUNS_AT_A_TIME,
            next_page_token=token_of(page),
            rpc_timeout=PATIENCE,
        )

        def tell(run: WorkflowExecution, outcome: bool | TenutoError) -> None:
            if isinstance(outcome, TenutoError):
                done.refusals.append(str(outcome))
            done.changed += outcome is True

        while True:
            await listed.fetch_next_page()
            runs = [run for run in listed.current_page or () if await self.search.matches(run)]
            await for_each(app, runs, self.change, tell)
            done.next_page = page_of(listed.next_page_token)
            if not done.next_page or monotonic() > deadline:
                return


def to_retry(search: Search) -> Sweep:
    async def retry(failure: Failure) -> bool:
        sdk = search.app.connection.client
        return await retrying.retry_one_of_many(sdk, failure) is not Outcome.NOTHING

    return _of_failures(search, retry)


def to_discard(search: Search) -> Sweep:
    sdk = search.app.connection.client
    return _of_failures(search, lambda failure: retrying.discard_one_of_many(sdk, failure))


def _of_failures(search: Search, change: Callable[[Failure], Awaitable[bool]]) -> Sweep:
    """Workflows count only if their type is named, as for the commands."""

    async def change_if_open(run: WorkflowExecution) -> bool:
        if job := await kept_in(run):
            return await change(Failure(job.id, job.run_id, job))
        is_open = await retrying.is_open_to_a_retry(search.app.connection.client, Summary.of(run))
        return is_open and await change(Failure(run.id, run.run_id))

    is_named = bool(search.type) and not search.type.startswith(ALL_JOBS)
    query = search.query_for_failures(on_the_queues_of(search.app), with_workflows=is_named)
    return Sweep(search, query, change_if_open)


def to_cancel(search: Search) -> Sweep:
    sdk = search.app.connection.client
    return Sweep(search, search.query_for_open, lambda run: stopping.cancel(sdk, run))


def to_terminate(search: Search, reason: str) -> Sweep:
    sdk = search.app.connection.client
    return Sweep(search, search.query_for_open, lambda run: stopping.terminate(sdk, run, reason))


def to_erase(eraser: Eraser, context: dict[str, str]) -> Sweep:
    """All work with that context, and the kept failures whose runs have gone."""
    app, chosen = eraser.app, Selection(eraser.app, context=context)

    async def erase(run: WorkflowExecution) -> bool:
        if not (job := await kept_in(run)):
            return await eraser.erase_run(Run(run.id, run.run_id))
        own = app.connection.client.get_workflow_handle(job.id, run_id=job.run_id)
        return not await reaches(own.describe()) and await eraser.erase_run(Run(job.id, job.run_id))

    runs = chosen.of_runs(on_the_queues_of(app))
    query = f"({runs}) OR ({chosen.of_failures(settled_too=True)})"
    return Sweep(Search(app, context=context), query, erase, query_to_count=runs)


def to_release(pause: Pause) -> Sweep:
    return Sweep(Search(pause.app), pause.query_for_held, pause.release)
