"""What an attempt, or the worker, has opened and must close."""

from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from contextvars import ContextVar
from typing import Any, TypeVar

from tenuto._base.lazy import lazy

T = TypeVar("T")


class Lifetime:
    """Open resources, closed in reverse order. Each sees the exception, and none can swallow it.

    A `def` activity opens its async dependencies on the loop first, and the others on its thread.
    """

    def __init__(self) -> None:
        self.values: dict[object, Any] = {}
        self.on_thread: ExitStack | None = None

    @lazy
    def on_loop(self) -> AsyncExitStack:
        return AsyncExitStack()

    def enter(self, resource: AbstractContextManager[T]) -> T:
        value = resource.__enter__()

        def close(*error: Any) -> None:
            resource.__exit__(*error)

        (self.on_thread or self.on_loop).push(close)
        return value

    async def aenter(self, resource: AbstractAsyncContextManager[T]) -> T:
        value = await resource.__aenter__()

        async def close(*error: Any) -> None:
            await resource.__aexit__(*error)

        self.on_loop.push_async_exit(close)
        return value


attempt_lifetime: ContextVar[Lifetime | None] = ContextVar("tenuto_lifetime", default=None)
