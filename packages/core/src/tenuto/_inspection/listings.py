"""Workflows and schedules, a page at a time."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta

from temporalio.client import Client, ScheduleDescription, WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from tenuto._client.diagnosis import Diagnosis
from tenuto._inspection import standalone
from tenuto._inspection.reports import Summary
from tenuto._transport.rpc_errors import unless_gone
from tenuto._transport.visibility import by_id, quoted

PAGE_SIZE = 50
PATIENCE = timedelta(seconds=3)


async def workflows(
    sdk: Client, id_prefix: str, status: str, workflow: str, page: str
) -> tuple[list[Summary], str]:
    clauses = [by_id(id_prefix, prefix=True)] if id_prefix else []
    clauses += [f"ExecutionStatus = {quoted(status)}"] if status else []
    clauses += [f"WorkflowType = {quoted(workflow)}"] if workflow else []
    listed = sdk.list_workflows(
        " AND ".join(clauses),
        page_size=PAGE_SIZE,
        next_page_token=urlsafe_b64decode(page),
        rpc_timeout=PATIENCE,
    )
    await listed.fetch_next_page()
    runs = [run for run in listed.current_page or () if run.id.startswith(id_prefix)]
    return await summaries(sdk, runs), _as_page(listed.next_page_token)


async def summaries(sdk: Client, runs: Sequence[WorkflowExecution]) -> list[Summary]:
    """Of a page of runs. Each open one costs a call, to find what it is stuck on."""
    diagnosis = Diagnosis(sdk)

    async def summary(run: WorkflowExecution) -> Summary:
        stuck = None if run.close_time else await diagnosis.of_run(run.id, run.run_id)
        return Summary.of(run, stuck)

    return await asyncio.gather(*map(summary, runs))


async def all_runs(
    sdk: Client, query: str | None, *, diagnosing: bool = True
) -> AsyncIterator[Summary]:
    """Workflows and standalone activities, in the server's order. A query may suit just one."""
    workflows, activities = _workflow_runs(sdk, query, diagnosing), standalone.summaries(sdk, query)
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
) -> AsyncIterator[Summary]:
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
        page_size=PAGE_SIZE, next_page_token=urlsafe_b64decode(page), rpc_timeout=PATIENCE
    )
    await listed.fetch_next_page()
    # The list lags, and would not show a pause that was made a moment ago.
    handles = (sdk.get_schedule_handle(each.id) for each in listed.current_page or ())
    described = await asyncio.gather(*(unless_gone(handle.describe()) for handle in handles))
    in_order = sorted(filter(None, described), key=lambda each: each.id)
    return in_order, _as_page(listed.next_page_token)


def _as_page(token: bytes | None) -> str:
    return urlsafe_b64encode(token or b"").decode()
