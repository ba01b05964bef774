"""The worker's half of `same_worker`: a queue that only this process polls, opened on first use."""

import asyncio
import socket
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from tenuto._base.generics import Function
from tenuto._base.side_queues import MARK
from tenuto._features.patterns.pinning import FIND, HOLD, RELEASE


def finder(queue: str, open_queue: Callable[[str], Awaitable[None]]) -> Function:
    name = f"{queue}{MARK}{socket.gethostname()}-{uuid.uuid4().hex[:12]}"
    opening: list[asyncio.Future[None]] = []

    @activity.defn(name=FIND)
    async def find() -> str:
        if not opening:
            opening.append(asyncio.ensure_future(open_queue(name)))
        await asyncio.shield(opening[0])
        return name

    return find


class Holds:
    """Activities that heartbeat while a block is open, so its workflow notices a dead worker."""

    def __init__(self) -> None:
        self._released: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    @activity.defn(name=HOLD)
    async def hold(self, token: str) -> None:
        timeout = activity.info().heartbeat_timeout
        released = self._released[token]
        # The hold is cancelled when its run closes with the block open.
        with suppress(asyncio.CancelledError):
            while not (released.is_set() or activity.is_worker_shutdown()):
                activity.heartbeat()
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        released.wait(), min(timeout.total_seconds() / 4, 1) if timeout else 1
                    )
        del self._released[token]
        if not released.is_set() and activity.is_worker_shutdown():
            raise ApplicationError(
                "The block's worker is stopping.", category=ApplicationErrorCategory.BENIGN
            )

    @activity.defn(name=RELEASE)
    async def release(self, token: str) -> None:
        self._released[token].set()
