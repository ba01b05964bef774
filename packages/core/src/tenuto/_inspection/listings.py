"""Workflows and schedules, a page at a time."""

import asyncio
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from pydantic import TypeAdapter
from temporalio.client import Client, ScheduleDescription, WorkflowExecution
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from tenuto._api.features import HELPERS
from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._app.visibility import by_id, quoted
from tenuto._base.errors import TenutoError
from tenuto._client.diagnosis import Diagnosis
from tenuto._features.jobs.names import job_type
from tenuto._features.maps.items import MAP_PART
from tenuto._inspection import standalone
from tenuto._inspection.reports import Summary
from tenuto._inspection.selection import Selection, on_the_queues_of
from tenuto._payloads.context.searchable import ATTRIBUTE

PAGE_SIZE = 50
STUCK = "Stuck"
ALL_JOBS = job_type("")
ARE_JOBS = f"WorkflowType STARTS_WITH {quoted(ALL_JOBS)}"
ARE_NO_JOBS = f"WorkflowType NOT STARTS_WITH {quoted(ALL_JOBS)}"
_PAGES_OF_A_SEARCH = 10
PATIENCE = timedelta(seconds=3)


@dataclass(frozen=True)
class Filters:
    id_prefix: str = ""
    status: str = ""
    workflow: str = ""
    attributes: Mapping[SearchAttributeKey[Any], str] = field(default_factory=dict)

    @property
    def query(self) -> str:
        clauses = self.particulars
        if status := "Running" if self.status == STUCK else self.status:
            clauses.append(f"ExecutionStatus = {quoted(status)}")
        if self.workflow == ALL_JOBS:
            clauses.append(ARE_JOBS)
        elif self.workflow:
            clauses.append(f"WorkflowType = {quoted(self.workflow)}")
        else:
            clauses += [f"WorkflowType != {quoted(each)}" for each in HELPERS]
        return " AND ".join(clauses)

    @property
    def particulars(self) -> list[str]:
        """The clauses for the id and the attributes."""
        clauses = [by_id(self.id_prefix, prefix=True)] if self.id_prefix else []
        return clauses + [_equal(*pair) for pair in self.attributes.items()]


def jobs_not_kept(app: Application) -> str:
    """The jobs whose failure only their own run tells of. One that is kept has a patch's marker."""
    return ARE_JOBS + " AND TemporalChangeVersion IS NULL" * bool(app.settings.keep_failed_jobs)


def by_key(app: Application, given: Mapping[str, str]) -> dict[SearchAttributeKey[Any], str]:
    """The filled-in values of the search attributes that the app declares."""
    return {key: given[key.name] for key in app.registry.search_attributes if given.get(key.name)}


def _equal(key: SearchAttributeKey[Any], text: str) -> str:
    name, kind = f"`{key.name}`", key.origin_value_type
    try:
        if kind is datetime:
            day = date.fromisoformat(text)
            return f"{name} BETWEEN '{day}T00:00:00Z' AND '{day}T23:59:59.999999Z'"
        if kind in (bool, int, float):
            return f"{name} = {json.dumps(TypeAdapter(kind).validate_python(text))}"
    except ValueError:
        expected = {datetime: "a day, as in 2030-01-31", bool: "yes or no"}.get(kind, "a number")
        raise TenutoError(f"{key.name} must be {expected}.") from None
    return f"{name} = {quoted(text)}"


async def workflows(sdk: Client, filters: Filters, page: str) -> tuple[list[Summary], str]:
    """Fetch a page of runs. The server can't filter for stuck ones, so those take several calls."""
    listed = sdk.list_workflows(
        filters.query,
        page_size=PAGE_SIZE,
        next_page_token=token_of(page),
        rpc_timeout=PATIENCE,
    )
    found: list[Summary] = []
    for _ in range(_PAGES_OF_A_SEARCH if filters.status == STUCK else 1):
        await listed.fetch_next_page()
        runs = [run for run in listed.current_page or () if run.id.startswith(filters.id_prefix)]
        found += [run for run in await summaries(sdk, runs) if run.stuck or filters.status != STUCK]
        if len(found) >= PAGE_SIZE or not listed.next_page_token:
            break
    return found, page_of(listed.next_page_token)


async def runs_of(sdk: Client, id: str) -> list[Summary]:
    runs = sdk.list_workflows(by_id(id), limit=PAGE_SIZE, rpc_timeout=PATIENCE)
    return [Summary.of(run) async for run in runs if run.id == id]


async def summaries(sdk: Client, runs: Sequence[WorkflowExecution]) -> list[Summary]:
    """Summarise a page of runs. Each open one costs a call, to find what it is stuck on."""
    diagnosis = Diagnosis(sdk)

    async def summary(run: WorkflowExecution) -> Summary:
        stuck = None if run.close_time else await diagnosis.of_run(run.id, run.run_id)
        return Summary.of(run, stuck)

    return await asyncio.gather(*map(summary, runs))


async def chosen_runs(
    chosen: Selection, *more: str, diagnosing: bool = True
) -> AsyncGenerator[Summary, None]:
    """Yield runs in order. A bare query reaches the whole namespace, and standalone activities."""
    sdk = chosen.app.connection.client
    if chosen.types or chosen.context:
        query = chosen.of_runs(on_the_queues_of(chosen.app), *more)
        async with aclosing(_workflow_runs(sdk, query, diagnosing)) as runs:
            async for run in runs:
                if chosen.has_the_context(run.attributes.get(ATTRIBUTE.name)):
                    yield run
        return
    bare = " AND ".join([*more, *[f"({chosen.query})"] * bool(chosen.query)])
    asks_for_helpers = any(each in bare for each in (*HELPERS, MAP_PART))
    query = bare if asks_for_helpers else chosen.of_runs(*more)
    async with (
        aclosing(_workflow_runs(sdk, query, diagnosing)) as workflows,
        aclosing(standalone.summaries(sdk, bare)) as activities,
        aclosing(_merged(workflows, activities)) as runs,
    ):
        async for run in runs:
            yield run


async def _merged(
    workflows: AsyncIterator[Summary], activities: AsyncIterator[Summary]
) -> AsyncGenerator[Summary, None]:
    """Their query may be valid for only one of the two."""
    heads, refusals = {}, {}
    for source in (workflows, activities):
        try:
            heads[source] = await anext(source, None)
        except RPCError as error:
            if error.status is not RPCStatusCode.INVALID_ARGUMENT:
                raise
            refusals[source] = error
    if workflows in refusals and not any(heads.values()):
        raise refusals[workflows]
    while waiting := {source: run for source, run in heads.items() if run}:
        source = max(waiting, key=lambda each: _order(waiting[each]))
        yield waiting[source]
        heads[source] = await anext(source, None)


def _order(run: Summary) -> tuple[bool, datetime]:
    return run.closed is None, run.closed or run.started


async def _workflow_runs(
    sdk: Client, query: str | None, diagnosing: bool
) -> AsyncGenerator[Summary, None]:
    listed = sdk.list_workflows(query, page_size=PAGE_SIZE if diagnosing else 1000)
    while True:
        await listed.fetch_next_page()
        page = listed.current_page or ()
        for run in await summaries(sdk, page) if diagnosing else map(Summary.of, page):
            yield run
        if not listed.next_page_token:
            return


async def schedules(sdk: Client, page: str) -> tuple[list[ScheduleDescription], str]:
    listed = await sdk.list_schedules(
        page_size=PAGE_SIZE, next_page_token=token_of(page), rpc_timeout=PATIENCE
    )
    await listed.fetch_next_page()
    # The list lags, and would not show a pause that was made a moment ago.
    handles = (sdk.get_schedule_handle(each.id) for each in listed.current_page or ())
    described = await asyncio.gather(*(unless_gone(handle.describe()) for handle in handles))
    in_order = sorted(filter(None, described), key=lambda each: each.id)
    return in_order, page_of(listed.next_page_token)


def page_of(token: bytes | None) -> str:
    return urlsafe_b64encode(token or b"").decode()


def token_of(page: str) -> bytes:
    try:
        return urlsafe_b64decode(page)
    except ValueError:
        raise TenutoError("The link to this page is damaged. Go to the first page.") from None
