"""Threads for the blocking parts of activities."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from typing import Any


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


@asynccontextmanager
async def off_the_loop(
    manager: AbstractContextManager[Any], run: Callable[..., Awaitable[Any]]
) -> AsyncIterator[Any]:
    """Enter and leave a blocking manager through `run`. It sees a cancellation too."""
    stack = ExitStack()
    value = await run(stack.enter_context, manager)
    try:
        yield value
    except BaseException as error:
        if not await run(stack.__exit__, type(error), error, error.__traceback__):
            raise
    else:
        await run(stack.close)
