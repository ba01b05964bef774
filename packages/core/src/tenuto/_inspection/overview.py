"""Failed and stuck runs, missed schedules, and the state of the app's queues."""

import asyncio
import itertools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, ScheduleDescription

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._app.visibility import quoted
from tenuto._base.side_queues import features_queue
from tenuto._client.diagnosis import ACTIVITIES, WORKFLOWS, describe_queue, workers_of
from tenuto._features.limits.rate_routing import route
from tenuto._inspection import listings
from tenuto._inspection.reports import Summary

_FAILURES_SINCE = timedelta(days=7)
_MOST_FAILED = 50
_MOST_LOOKED_AT = 200


@dataclass(frozen=True)
class Queue:
    """One of the app's task queues."""

    name: str
    workers: int
    """The number of processes that have polled the queue in the last minute."""
    backlog: int
    """About how many tasks wait for a worker."""
    oldest_seconds: float


@dataclass(frozen=True)
class Overview:
    """An app's health, as far as the server knows."""

    failed: list[Summary]
    """The latest runs that failed or timed out in the last week, and were not started again."""
    stuck: list[Summary]
    open: int
    looked_at: int
    """How many of the open runs were examined."""
    queues: list[Queue]
    schedules: list[ScheduleDescription]
    """The schedules, among the first fifty, that have missed a run or were paused by a failure."""


async def overview(app: Application) -> Overview:
    sdk, names = app.connection.client, app.queues or [app.settings.task_queue]
    ours = f"TaskQueue IN ({', '.join(map(quoted, [*names, *map(features_queue, names)]))})"
    running = f"{ours} AND ExecutionStatus = 'Running' AND {listings.Filters().query}"
    count = (await sdk.count_workflows(running, rpc_timeout=listings.PATIENCE)).count
    # New runs must not crowd out one that has been failing since yesterday.
    edges = [_ago(timedelta(hours=hours)) for hours in (1, 48)]
    ages = [
        f"StartTime >= {edges[0]}",
        f"StartTime BETWEEN {edges[1]} AND {edges[0]}",
        f"StartTime <= {edges[1]}",
    ]
    looked_at = await asyncio.gather(*(_examined(sdk, f"{running} AND {age}") for age in ages))
    runs = {run.run_id: run for run in itertools.chain(*looked_at)}
    schedules, _ = await listings.schedules(sdk, "")
    return Overview(
        failed=await _failed(sdk, ours),
        stuck=[run for run in runs.values() if run.stuck],
        open=max(count, len(runs)),
        looked_at=len(runs),
        queues=await asyncio.gather(*(_queue(app, name) for name in names)),
        schedules=[each for each in schedules if _has_missed(each)],
    )


def _ago(duration: timedelta) -> str:
    return quoted((datetime.now(UTC) - duration).isoformat())


async def _examined(sdk: Client, query: str) -> list[Summary]:
    runs = [run async for run in sdk.list_workflows(query, limit=_MOST_LOOKED_AT)]
    return await listings.summaries(sdk, runs)


async def _failed(sdk: Client, ours: str) -> list[Summary]:
    failed = f"ExecutionStatus IN ('Failed', 'TimedOut') AND CloseTime > {_ago(_FAILURES_SINCE)}"
    runs = [run async for run in sdk.list_workflows(f"{ours} AND {failed}", limit=_MOST_FAILED)]
    latest = await asyncio.gather(
        *(unless_gone(sdk.get_workflow_handle(run.id).describe()) for run in runs)
    )
    pairs = zip(runs, latest, strict=True)
    return [Summary.of(run) for run, now in pairs if now and now.run_id == run.run_id]


async def _queue(app: Application, name: str) -> Queue:
    """A queue's figures, with those of the queues that a worker serves beside it."""
    registry = app.registry
    activities = (route(registry, str(each.name), name) for each in registry.activities_on(name))
    parts = {(name, WORKFLOWS), (features_queue(name), WORKFLOWS), (name, ACTIVITIES)}
    parts |= {(str(queue), ACTIVITIES) for queue in activities}
    described = await asyncio.gather(
        *(describe_queue(app.connection.client, *part, with_stats=True) for part in parts)
    )
    return Queue(
        name,
        workers=len({worker for each in described for worker in workers_of(each)}),
        backlog=sum(each.stats.approximate_backlog_count for each in described),
        oldest_seconds=max(each.stats.approximate_backlog_age.ToSeconds() for each in described),
    )


def _has_missed(found: ScheduleDescription) -> bool:
    info, state = found.info, found.schedule.state
    has_failed = state.paused and (state.note or "").startswith("paused due to")
    return bool(
        info.num_actions_missed_catchup_window or info.num_actions_skipped_overlap or has_failed
    )
