"""The backlog and the workers of each of an app's queues, which the server knows by itself."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from tenuto._app.application import Application
from tenuto._base.side_queues import features_queue
from tenuto._client.pollers import ACTIVITIES, WORKFLOWS, describe_queue, live_pollers
from tenuto._client.versions import why_no_build_serves
from tenuto._features.limits.rate_routing import route
from tenuto._inspection.workers import Poller, serving


@dataclass(frozen=True)
class Queue:
    """One of the app's task queues, with those that a worker serves beside it."""

    name: str
    workers: int
    """The number of processes that serve the queue."""
    backlog: int
    """About how many tasks wait for a worker."""
    oldest_seconds: float
    trouble: str | None = None
    """Why its versioned workers get no work, if they get none."""
    pollers: Sequence[Poller] = ()
    """Those processes."""


async def queues_of(app: Application) -> list[Queue]:
    names = app.queues or [app.settings.task_queue]
    return await asyncio.gather(*(_queue(app, name) for name in names))


async def _queue(app: Application, name: str) -> Queue:
    registry = app.registry
    activities = (route(registry, str(each.name), name) for each in registry.activities_on(name))
    parts = [(name, WORKFLOWS), (name, ACTIVITIES)]
    parts += [(features_queue(name), WORKFLOWS), (features_queue(name), ACTIVITIES)]
    parts += {(str(queue), ACTIVITIES) for queue in activities if queue != name}
    described = await asyncio.gather(
        *(describe_queue(app.connection.client, *part, with_stats=True) for part in parts)
    )
    polls = (poll for each in described for poll in live_pollers(each))
    pollers = await serving(app.connection.client, name, polls)
    return Queue(
        name,
        workers=len(pollers),
        pollers=pollers,
        backlog=sum(each.stats.approximate_backlog_count for each in described),
        oldest_seconds=max(each.stats.approximate_backlog_age.ToSeconds() for each in described),
        trouble=next(filter(None, map(why_no_build_serves, described[:2])), None),
    )
