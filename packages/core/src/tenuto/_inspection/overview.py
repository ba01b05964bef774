"""Failed and stuck runs, missed schedules, and the state of the app's queues."""

import asyncio
import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import (
    Client,
    ScheduleDescription,
    WorkflowExecution,
)

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._app.visibility import quoted
from tenuto._base.side_queues import apps_queue
from tenuto._features.jobs.kept import is_settled
from tenuto._features.jobs.states import was_meant_to_fail
from tenuto._features.limits.pauses import paused_activities
from tenuto._inspection import listings
from tenuto._inspection.pausing import forgotten_holds
from tenuto._inspection.queues import Queue, queues_of
from tenuto._inspection.reports import Summary
from tenuto._inspection.selection import FAILED, OPEN, Selection, on_the_queues_of

_FAILURES_SINCE = timedelta(days=7)
_MOST_FAILED = 50
_MOST_LOOKED_AT = 200
_TIME_TO_START = timedelta(seconds=2)
_MOST_FAILED_EXAMINED = 500


@dataclass(frozen=True)
class Overview:
    """An app's health, as far as the server knows."""

    failed: list[Summary]
    """The latest runs that failed in the last week, are not kept, and nobody has dealt with."""
    stuck: list[Summary]
    open: int
    looked_at: int
    """How many of the open runs were examined."""
    queues: list[Queue]
    schedules: list[ScheduleDescription]
    """The app's schedules, among the first fifty, that miss runs or were paused by a failure."""
    failed_jobs: int = 0
    """The number of kept failures, of any age."""
    has_more_failures: bool = False
    """Whether more workflows have failed in the last week than were examined."""
    paused: list[str] = field(default_factory=list)
    """The names of the paused activities."""
    still_held: list[str] = field(default_factory=list)
    """The activities that are not paused, but of which an interrupted resume left calls held."""
    has_more_schedules: bool = False
    """Whether the namespace has more schedules than were examined."""


@dataclass(frozen=True)
class Glance:
    """What the server can say at once, however much work there is."""

    open: int
    failed_jobs: int
    queues: list[Queue]
    paused: list[str]


async def glance(app: Application) -> Glance:
    sdk = app.connection.client
    count = (await sdk.count_workflows(_running(app), rpc_timeout=listings.PATIENCE)).count
    rest = asyncio.gather(Selection(app).count_failures(), queues_of(app), paused_activities(app))
    return Glance(count, *await rest)


async def overview(app: Application) -> Overview:
    sdk, everything, running = app.connection.client, Selection(app), _running(app)
    known = await glance(app)
    # New runs must not crowd out one that has been failing since yesterday.
    edges = [_ago(timedelta(hours=hours)) for hours in (1, 48)]
    ages = [
        f"StartTime >= {edges[0]}",
        f"StartTime BETWEEN {edges[1]} AND {edges[0]}",
        f"StartTime <= {edges[1]}",
    ]
    looked_at = await asyncio.gather(*(_examined(sdk, f"{running} AND {age}") for age in ages))
    is_cut_short = any(len(each) == _MOST_LOOKED_AT for each in looked_at)
    runs = {run.run_id: run for run in itertools.chain(*looked_at)}
    schedules, more_schedules = await listings.schedules(sdk, "")
    own = [each for each in schedules if _queue_of(each) in app.queues]
    failed = everything.of_runs(
        on_the_queues_of(app), FAILED, f"CloseTime > {_ago(_FAILURES_SINCE)}"
    )
    jobs, has_more_jobs = await _failed(sdk, f"{failed} AND {listings.jobs_not_kept(app)}")
    workflows, has_more = await _failed(sdk, f"{failed} AND {listings.ARE_NO_JOBS}")
    return Overview(
        failed=[*workflows, *jobs],
        has_more_failures=has_more or has_more_jobs,
        stuck=[run for run in runs.values() if run.stuck],
        open=max(known.open, len(runs)) if is_cut_short else len(runs),
        looked_at=len(runs),
        queues=known.queues,
        schedules=[each for each in own if await is_missing_runs(sdk, each)],
        failed_jobs=known.failed_jobs,
        paused=known.paused,
        still_held=await forgotten_holds(app, known.paused),
        has_more_schedules=bool(more_schedules),
    )


def _running(app: Application) -> str:
    return f"{on_the_queues_of(app)} AND {OPEN} AND {listings.Filters().query}"


def _queue_of(found: ScheduleDescription) -> str:
    return apps_queue(getattr(found.schedule.action, "task_queue", ""))


def _ago(duration: timedelta) -> str:
    return quoted((datetime.now(UTC) - duration).isoformat())


async def _examined(sdk: Client, query: str) -> list[Summary]:
    runs = [run async for run in sdk.list_workflows(query, limit=_MOST_LOOKED_AT)]
    return await listings.summaries(sdk, runs)


async def _failed(sdk: Client, query: str) -> tuple[list[Summary], bool]:
    """The latest failures that need someone, and whether older ones were left unexamined."""
    listed, found = sdk.list_workflows(query, page_size=_MOST_FAILED), list[Summary]()
    for _ in range(_MOST_FAILED_EXAMINED // _MOST_FAILED):
        await listed.fetch_next_page()
        runs = listed.current_page or ()
        are_open = await asyncio.gather(*(unless_gone(_needs_someone(sdk, run)) for run in runs))
        found += map(Summary.of, itertools.compress(runs, are_open))
        if len(found) >= _MOST_FAILED or not listed.next_page_token:
            break
    return found[:_MOST_FAILED], bool(listed.next_page_token)


async def _needs_someone(sdk: Client, run: WorkflowExecution) -> bool:
    """False for a refusal or an expiry, and for what has been run again or discarded."""
    is_the_latest = (await sdk.get_workflow_handle(run.id).describe()).run_id == run.run_id
    return is_the_latest and not (
        await is_settled(sdk, run.id, run.run_id) or await was_meant_to_fail(sdk, run)
    )


async def is_missing_runs(sdk: Client, found: ScheduleDescription) -> bool:
    """The server's counts of skipped runs only grow, so this looks for one since the last run."""
    info, state = found.info, found.schedule.state
    if state.paused:
        return (state.note or "").startswith("paused due to")
    if not (info.num_actions_missed_catchup_window or info.num_actions_skipped_overlap):
        return False
    request = ListScheduleMatchingTimesRequest(namespace=sdk.namespace, schedule_id=found.id)
    last = max((each.scheduled_at for each in info.recent_actions), default=info.created_at)
    request.start_time.FromDatetime(last + timedelta(milliseconds=1))
    request.end_time.FromDatetime(datetime.now(UTC) - _TIME_TO_START)
    return bool((await sdk.workflow_service.list_schedule_matching_times(request)).start_time)
