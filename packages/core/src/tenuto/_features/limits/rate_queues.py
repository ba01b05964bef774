"""Which rate queues a worker polls, and what it tells the server of them.

Work may still wait on the queue of an activity whose limit a deploy has removed. So a worker marks
each queue that it limits, in the server's own record of it, and later workers look for that mark.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import ListTaskQueuePartitionsRequest
from temporalio.service import RPCError
from temporalio.worker import FixedSizeSlotSupplier, PollerBehaviorSimpleMaximum, WorkerTuner

from tenuto._app.application import Application
from tenuto._app.queue_marks import KEEPS_NO_MARKS, leave_mark, mark_of
from tenuto._app.rpc_errors import translated
from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Options
from tenuto._base.side_queues import rate_queue
from tenuto._features.limits.pacing import Pacer
from tenuto._worker.feature import Workers

logger = logging.getLogger("tenuto.worker")

_MARK = "tenuto-rate-v1"
_ANY = ""
"""Stands for any activity. Its mark spares apps without limits a call for each activity."""
_UNLIMITED = 100_000
_LOOK_EVERY_SECONDS = 30
# The server splits a rate among a queue's partitions, and each needs a poll that waits for it.
_POLLS = {"activity_task_poller_behavior": PollerBehaviorSimpleMaximum(16)}
_RATE = "max_task_queue_activities_per_second"
_LOWEST_RATE_FOR_PARTITIONS = 50
"""From this rate on, the partitions' shares add up closely enough for the server to keep it."""
_SLACK = 16
"""The server's own limit for a paced queue is this much higher, so that it holds nothing back."""

pacers: dict[tuple[Application, str], Pacer] = {}
"""The pacers of this process, by app and activity."""


@asynccontextmanager
async def serving_rate_queues(workers: Workers) -> AsyncIterator[None]:
    app = workers.app
    beside = {queue: RateQueues(app, queue) for queue in workers.queues}

    async def serve_the_new() -> None:
        for queue, rate_queues in beside.items():
            options = _POLLS | app.settings.for_queue(queue).worker_options
            options.pop("max_concurrent_activity_task_polls", None)
            async for activity, rate in rate_queues.to_poll():
                name = rate_queue(queue, activity)
                own: Options = options | {_RATE: rate}
                if rate < _LOWEST_RATE_FOR_PARTITIONS and await _has_partitions(app, name):
                    slots = own.get("max_concurrent_activities")
                    pacer = Pacer(
                        app, name, rate, slots or app.settings.for_queue(queue).concurrency
                    )
                    pacers[app, activity] = pacer
                    own |= {_RATE: rate * _SLACK, "tuner": _tuner(pacer)}
                await workers.serve_beside(queue, name, own)

    async def keep_looking() -> None:
        """A release that was deployed after this worker started may have been rolled back."""
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            with suppress(RPCError):
                if not workers.stopping.is_set():
                    await serve_the_new()

    with translated(app.connection.endpoint):
        await serve_the_new()
    looking = asyncio.create_task(keep_looking())
    try:
        yield
    finally:
        looking.cancel()
        for key in [key for key in pacers if key[0] is app]:
            del pacers[key]


async def _has_partitions(app: Application, queue: str) -> bool:
    sdk = app.connection.client
    request = ListTaskQueuePartitionsRequest(
        namespace=sdk.namespace, task_queue=TaskQueue(name=queue)
    )
    with suppress(RPCError):  # A server that won't say has the usual four.
        found = await sdk.workflow_service.list_task_queue_partitions(request)
        return len(found.activity_task_queue_partitions) > 1
    return True


def _tuner(pacer: Pacer) -> WorkerTuner:
    unused = FixedSizeSlotSupplier(2)
    return WorkerTuner.create_composite(
        workflow_supplier=unused,
        activity_supplier=pacer,
        local_activity_supplier=unused,
        nexus_supplier=unused,
    )


class RateQueues:
    """The rate queues beside one of the app's queues."""

    def __init__(self, app: Application, queue: str) -> None:
        self._app, self._queue = app, queue
        self._polled: set[str | None] = set()

    async def to_poll(self) -> AsyncIterator[tuple[str, float]]:
        """Yield the activities whose rate queues are not polled yet, each with its rate."""
        registry = self._app.registry
        limited = {
            each.name for each in registry.activities_on(self._queue) if each.behaviour.has_rate
        }
        if limited and not self._polled:
            await self._mark(_ANY, None)
        has_marks = await self._is_marked(_ANY)
        for record in registry.activities:
            name, own = str(record.name), record.behaviour
            if record.name in self._polled:
                continue
            if record.name in limited or (has_marks and await self._is_marked(name)):
                await self._mark(name, own.rate_limit_per_key)
                yield name, own.rate_limit or _UNLIMITED
                self._polled.add(record.name)

    async def _mark(self, activity: str, for_each_key: float | None) -> None:
        queue = rate_queue(self._queue, activity)
        try:
            await leave_mark(self._app.connection, queue, _MARK, for_each_key)
        except RPCError as error:
            if error.status not in KEEPS_NO_MARKS:
                raise
            if for_each_key:
                raise ConfigurationError(
                    f"The server won't take the rate_limit_per_key of {activity}: {error.message}"
                ) from None
            if activity:
                logger.warning(
                    "The server keeps no settings for queues (%s). Before you remove the "
                    "rate_limit of %s, let its waiting work finish.",
                    error.message,
                    activity,
                )

    async def _is_marked(self, activity: str) -> bool:
        try:
            mark = await mark_of(self._app.connection, rate_queue(self._queue, activity))
        except RPCError as error:
            if error.status not in KEEPS_NO_MARKS:
                raise
            return False
        return mark is not None
