"""A blocking context manager in async code."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from typing import Any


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
