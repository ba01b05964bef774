"""The numbers of each kind of job. The server counts runs, but can't tell which of them wait."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from temporalio.client import Client, WorkflowExecution

from tenuto._app.rpc_errors import unless_gone
from tenuto._app.visibility import quoted
from tenuto._base.side_queues import failures_queue
from tenuto._features.jobs.names import activity_of
from tenuto._features.limits.pauses import names_of
from tenuto._inspection.listings import ARE_JOBS, PATIENCE
from tenuto._inspection.selection import OPEN, Selection, on_the_queues_of
from tenuto._inspection.situations import is_running

_MOST_EXAMINED, _FEWEST_OF_A_KIND = 200, 10
_MOST_HALVINGS = 18


@dataclass
class Kind:
    name: str
    open: int = 0
    running: int = 0
    failed: int = 0
    waits_since: datetime | None = None
    """When the call was due that has waited longest for a worker."""
    is_whole: bool = True
    """False if only the oldest and the newest were examined, so that more may be running."""


async def kinds_of(chosen: Selection) -> list[Kind]:
    """One for each of the app's activities, and for any other that has jobs left."""
    app, sdk = chosen.app, chosen.app.connection.client
    running = chosen.of_runs(on_the_queues_of(app), OPEN, ARE_JOBS)
    by_type = await _counts(sdk, running, "WorkflowType", lambda run: run.workflow_type)
    by_queue = await _counts(sdk, chosen.of_failures(), "TaskQueue", lambda run: run.task_queue)
    kinds: dict[str, Kind] = {}

    def kind(name: str) -> Kind:
        return kinds.setdefault(present := names_of(app, name)[0], Kind(present))

    for name in filter(None, app.registry.activities_by_name):
        kind(name)
    for queue, count in by_queue.items():
        kind(queue.removeprefix(failures_queue(app.settings.task_queue, ""))).failed += count
    share = max(_MOST_EXAMINED // (len(by_type) or 1), _FEWEST_OF_A_KIND)
    for type, count in by_type.items():
        own, query = kind(activity_of(type) or ""), f"{running} AND WorkflowType = {quoted(type)}"
        runs = await _listed(sdk, query, share if count <= share else share // 4)
        if count > share:
            runs += await _oldest(sdk, query, share - len(runs))
        own.open, own.is_whole = own.open + count, own.is_whole and count <= share
        await asyncio.gather(
            *(_examine(sdk, run, own) for run in {r.run_id: r for r in runs}.values())
        )
    return sorted(kinds.values(), key=lambda each: each.name)


async def _counts(
    sdk: Client, query: str, attribute: str, value_of: Callable[[WorkflowExecution], str]
) -> dict[str, int]:
    """The server groups only by status, so each value is found by leaving out those known."""
    counts: dict[str, int] = {}
    while True:
        unknown = f" AND {attribute} NOT IN ({', '.join(map(quoted, counts))})" * bool(counts)
        values = {*map(value_of, await _listed(sdk, query + unknown, 20))} - counts.keys()
        if not values:
            return counts
        for value in values:
            counts[value] = await _count(sdk, f"{query} AND {attribute} = {quoted(value)}")


async def _oldest(sdk: Client, query: str, most: int) -> list[WorkflowExecution]:
    """The server lists only the newest first, so look for a time before which few began."""
    now, ages = datetime.now(UTC).timestamp(), [0.1, 1e8]
    for _ in range(_MOST_HALVINGS):
        age = (ages[0] * ages[1]) ** 0.5
        count = await _count(sdk, _begun_by(query, now - age))
        ages[count < most // 2] = age
        if most // 2 <= count <= most:
            break
    return await _listed(sdk, _begun_by(query, now - ages[0]), most)


def _begun_by(query: str, time: float) -> str:
    return f"{query} AND StartTime <= {quoted(datetime.fromtimestamp(time, UTC).isoformat())}"


async def _examine(sdk: Client, listed: WorkflowExecution, kind: Kind) -> None:
    run = await unless_gone(sdk.get_workflow_handle(listed.id, run_id=listed.run_id).describe())
    if not run or run.close_time:
        return
    raw = run.raw_description
    if is_running(run):
        kind.running += 1
        return
    due = [call.scheduled_time for call in raw.pending_activities]
    due += [raw.pending_workflow_task.scheduled_time] * raw.HasField("pending_workflow_task")
    times = [time for each in due if (time := each.ToDatetime(UTC)) < datetime.now(UTC)]
    kind.waits_since = min(filter(None, [*times, kind.waits_since]), default=None)


async def _listed(sdk: Client, query: str, most: int) -> list[WorkflowExecution]:
    runs = sdk.list_workflows(query, limit=most, page_size=most, rpc_timeout=PATIENCE)
    return [run async for run in runs]


async def _count(sdk: Client, query: str) -> int:
    return (await sdk.count_workflows(query)).count
