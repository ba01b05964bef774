"""`auto_heartbeat=True`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from temporalio.worker import ActivityOutboundInterceptor

from tenuto._worker.attempt import Attempt

_BEATS_PER_TIMEOUT = 4


class Heartbeats(ActivityOutboundInterceptor):
    def __init__(self, next: ActivityOutboundInterceptor, attempt: Attempt) -> None:
        super().__init__(next)
        self._attempt = attempt

    def heartbeat(self, *details: Any) -> None:
        self._attempt.heartbeat_details = details
        super().heartbeat(*details)

    @contextmanager
    def automatic(self) -> Iterator[None]:
        beating = asyncio.create_task(self._beat())
        try:
            yield
        finally:
            beating.cancel()

    async def _beat(self) -> None:
        info = self.info()
        if info.is_local:
            return
        # Without a timeout nothing expects heartbeats, but cancellation still needs them.
        interval = (
            info.heartbeat_timeout.total_seconds() / _BEATS_PER_TIMEOUT
            if info.heartbeat_timeout
            else 5
        )
        while True:
            # Not activity.heartbeat(): for a `def` activity that would wait on this very loop.
            super().heartbeat(*self._attempt.latest_details(info))
            await asyncio.sleep(interval)
