"""How a blocking twin runs its async original."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextvars import ContextVar
from typing import TypeAlias

from tenuto._app.application import Application
from tenuto._base.generics import T
from tenuto._base.loops import refuse_on_loop, run_blocking
from tenuto._payloads.context.values import current_context, fixed_context

AsyncCall: TypeAlias = Callable[..., Coroutine[object, object, T]]

_ASYNC_TWINS = "temporal.aclient (request.atemporal, TemporalClient) or temporal.aoutbox"

afterwards: ContextVar[list[Callable[[], None]] | None] = ContextVar("tenuto_later", default=None)
"""What a blocking call is to do on its caller's thread, once its loop has stopped."""


def refuse_to_block() -> None:
    refuse_on_loop(_ASYNC_TWINS)


def block(call: AsyncCall[T], /, *args: object, **kwargs: object) -> T:
    refuse_to_block()
    return run_blocking(call(*args, **kwargs))


def block_with_context(
    app: Application, call: AsyncCall[T], /, *args: object, **kwargs: object
) -> T:
    # Finding the user and importing the app may use the ORM, which refuses to run on a loop.
    refuse_to_block()
    _ = app.registry
    later: list[Callable[[], None]] = []
    token = afterwards.set(later)
    try:
        with fixed_context(current_context()):
            result = run_blocking(call(*args, **kwargs))
    finally:
        afterwards.reset(token)
    for work in later:
        work()
    return result


def iterate(items: AsyncIterator[T]) -> Iterator[T]:
    async def finish(step: Awaitable[T]) -> list[T]:
        try:
            return [await step]
        except StopAsyncIteration:
            return []

    # Each step is made here, off any loop, or the first loop would take the generator for its own.
    while next_item := block(finish, anext(items)):
        yield from next_item
