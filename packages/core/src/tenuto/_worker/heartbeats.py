"""`auto_heartbeat=True`."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from temporalio.worker import ActivityOutboundInterceptor

_BEATS_PER_TIMEOUT = 4


class Heartbeats(ActivityOutboundInterceptor):
    """Repeats the latest details, since a bare heartbeat would erase the checkpoint."""

    _details: Sequence[Any] | None = None

    def heartbeat(self, *details: Any) -> None:
        self._details = details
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
            super().heartbeat(*(info.heartbeat_details if self._details is None else self._details))
            await asyncio.sleep(interval)
