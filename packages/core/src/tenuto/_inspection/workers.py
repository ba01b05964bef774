"""The workers that serve a queue.

The server lists a poller for minutes after its death. A worker's heartbeats tell of that sooner.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio.api.enums.v1 import WorkerStatus
from temporalio.api.taskqueue.v1 import PollerInfo
from temporalio.api.worker.v1 import WorkerHeartbeat
from temporalio.api.workflowservice.v1 import ListWorkersRequest
from temporalio.client import Client
from temporalio.service import RPCError

from tenuto._app.runtimes import HEARTBEAT
from tenuto._app.visibility import quoted

_MISSED_BEATS = 2.5
_LAST_POLL = timedelta(seconds=1)
_MOST_WORKERS = 1000


@dataclass(frozen=True)
class Poller:
    """A worker process that serves a queue."""

    identity: str
    last_seen: datetime
    running: int | None = None
    """How many activities it runs, if it sends heartbeats."""


async def serving(sdk: Client, queue: str, polls: Iterable[PollerInfo]) -> list[Poller]:
    polled = {
        each.identity: each.last_access_time.ToDatetime(UTC)
        for each in sorted(polls, key=lambda each: each.last_access_time.ToNanoseconds())
    }
    beats, found = await _latest_beats(sdk, queue) if polled else {}, []
    for identity, last_poll in sorted(polled.items()):
        if not (beat := beats.get(identity)):
            found.append(Poller(identity, last_poll))
        elif not _has_gone(beat, last_poll):
            seen = max(last_poll, beat.heartbeat_time.ToDatetime(UTC))
            found.append(Poller(identity, seen, beat.activity_task_slots_info.current_used_slots))
    return found


async def _latest_beats(sdk: Client, queue: str) -> dict[str, WorkerHeartbeat]:
    request = ListWorkersRequest(
        namespace=sdk.namespace, query=f"TaskQueue = {quoted(queue)}", page_size=_MOST_WORKERS
    )
    try:
        listed = await sdk.workflow_service.list_workers(request)
    except RPCError:  # An older server has only the pollers.
        return {}
    beats = [each.worker_heartbeat for each in listed.workers_info]
    beats.sort(key=lambda beat: (beat.start_time.ToNanoseconds(), beat.status))
    return {beat.worker_identity: beat for beat in beats}


def _has_gone(beat: WorkerHeartbeat, last_poll: datetime) -> bool:
    """A much later poll is by a successor with the same name, or its clock is behind."""
    sent = beat.heartbeat_time.ToDatetime(UTC)
    if beat.status != WorkerStatus.WORKER_STATUS_RUNNING:
        return last_poll < sent + _LAST_POLL
    interval = beat.elapsed_since_last_heartbeat.ToTimedelta() or sent - beat.start_time.ToDatetime(
        UTC
    )
    overdue = sent + _MISSED_BEATS * max(interval, HEARTBEAT)
    return last_poll < overdue < datetime.now(UTC)
