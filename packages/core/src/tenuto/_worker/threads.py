"""Threads for the blocking parts of activities."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager


@asynccontextmanager
async def thread_pool(
    size: int, name: str, release: Callable[[], None]
) -> AsyncIterator[ThreadPoolExecutor]:
    """`release` runs on every thread at the end, since connections belong to their thread."""
    started: list[None] = []
    pool = ThreadPoolExecutor(size, f"tenuto-{name}", initializer=started.append, initargs=(None,))
    try:
        yield pool
    finally:
        # Each waits for the rest, so no thread takes two.
        together = threading.Barrier(len(started) or 1)

        def finish() -> None:
            together.wait()
            release()

        await asyncio.gather(*(asyncio.wrap_future(pool.submit(finish)) for _ in started.copy()))
        pool.shutdown()
