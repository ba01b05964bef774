"""Polling the queues of lines and gates.

All of an app's workers poll the same one, and the SDK allows a connection only one worker for a
queue. So where a process runs several groups, one polls it, and another takes over when that stops.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import ClassVar
from weakref import WeakKeyDictionary

from tenuto._features.limits.gates import Gate
from tenuto._features.limits.lines import Line
from tenuto._worker.feature import Workers

_LOOK_SECONDS = 1


class LineQueues:
    _of_groups: ClassVar[WeakKeyDictionary[Workers, "LineQueues"]] = WeakKeyDictionary()
    _pollers: ClassVar[dict[tuple[object, str], object]] = {}

    def __init__(self, workers: Workers) -> None:
        self._workers, self._connection = workers, workers.app.connection
        self._wanted: set[str] = set()
        self._polled: set[str] = set()

    @classmethod
    def of(cls, workers: Workers) -> "LineQueues":
        return cls._of_groups[workers]

    @classmethod
    @asynccontextmanager
    async def serving(cls, workers: Workers, queue: str) -> AsyncIterator[None]:
        own = cls._of_groups[workers] = cls(workers)
        taking_over = asyncio.create_task(own._take_over())
        try:
            await own.serve(queue)
            yield
        finally:
            taking_over.cancel()
            del cls._of_groups[workers]
            for each in own._polled:
                del cls._pollers[own._connection, each]

    async def serve(self, queue: str) -> None:
        self._wanted.add(queue)
        if queue in self._polled or self._workers.stopping.is_set():
            return
        if self._pollers.setdefault((self._connection, queue), self) is self:
            self._polled.add(queue)
            await self._workers.serve_features(queue, [Line, Gate])

    async def _take_over(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            for queue in self._wanted - self._polled:
                await self.serve(queue)
