"""A blocking context manager in async code."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from typing import Protocol, TypeVar

T = TypeVar("T")


class CallBlocking(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


@asynccontextmanager
async def off_the_loop(manager: AbstractContextManager[T], run: CallBlocking) -> AsyncIterator[T]:
    """Enter and leave a blocking manager through `run`. Cancellation reaches its exit."""
    stack = ExitStack()
    value = await run(lambda: stack.enter_context(manager))
    try:
        yield value
    except BaseException as error:
        if not await run(
            functools.partial(stack.__exit__, type(error), error, error.__traceback__)
        ):
            raise
    else:
        await run(stack.close)
