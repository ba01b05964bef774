"""`auto_heartbeat=True`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import activity
from temporalio.worker import ActivityOutboundInterceptor

from tenuto._base.clocks import monotonic
from tenuto._worker.attempt import Attempt

_BEATS_PER_TIMEOUT = 4


class NotingHeartbeats(ActivityOutboundInterceptor):
    def __init__(self, next: ActivityOutboundInterceptor, attempt: Attempt) -> None:
        super().__init__(next)
        self._attempt = attempt
        # Not activity.heartbeat(): for a `def` activity that would wait on this very loop.
        attempt.send_heartbeat = self.heartbeat

    def heartbeat(self, *details: object) -> None:
        self._attempt.heartbeat_details, self._attempt.last_heartbeat = details, monotonic()
        super().heartbeat(*details)


@contextmanager
def beating(attempt: Attempt) -> Iterator[None]:
    task = asyncio.create_task(_beat(attempt, activity.info()))
    try:
        yield
    finally:
        task.cancel()


async def _beat(attempt: Attempt, info: activity.Info) -> None:
    # Without a timeout nothing expects heartbeats, but cancellation still needs them.
    timeout = info.heartbeat_timeout
    interval = timeout.total_seconds() / _BEATS_PER_TIMEOUT if timeout else 5
    while not info.is_local:
        attempt.send_heartbeat(*attempt.latest_details(info))
        await asyncio.sleep(interval)
