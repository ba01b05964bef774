"""Changing many runs, at a pace that leaves the server's rate limit to the app."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.clocks import monotonic
from tenuto._base.errors import TenutoError, UnavailableError
from tenuto._base.generics import T
from tenuto._inspection.manual_calls import explained

_AT_ONCE = 10
_SHORTEST_GAP, _LONGEST_GAP = 0.01, 2
_MOST_TRIES = 5


async def for_each(
    app: Application,
    items: Iterable[T],
    change: Callable[[T], Awaitable[bool]],
    tell: Callable[[T, bool | TenutoError], None],
) -> None:
    """`change` must be safe to repeat, and returns whether there was anything to do.

    It raises if the server stays unavailable. Any other error is one item's, and goes to `tell`.
    """
    waiting, pace = iter(items), _Pace()

    async def outcome(item: T) -> bool | TenutoError:
        tries = 0
        while True:
            await pace.wait_for_a_turn()
            try:
                with explained(), translated(app.connection.endpoint):
                    return await change(item)
            except UnavailableError:
                if (tries := tries + 1) == _MOST_TRIES:
                    raise
                pace.slow_down()
            except TenutoError as error:
                return error

    async def work() -> None:
        for item in waiting:
            tell(item, await outcome(item))

    workers = [asyncio.create_task(work()) for _ in range(_AT_ONCE)]
    try:
        await asyncio.gather(*workers)
    finally:
        for each in workers:
            each.cancel()
        await asyncio.wait(workers)


class _Pace:
    def __init__(self) -> None:
        self._gap, self._next = _SHORTEST_GAP, 0.0

    async def wait_for_a_turn(self) -> None:
        turn = max(self._next, monotonic())
        self._next, self._gap = turn + self._gap, max(self._gap * 0.95, _SHORTEST_GAP)
        await asyncio.sleep(turn - monotonic())

    def slow_down(self) -> None:
        self._gap = min(self._gap * 4, _LONGEST_GAP)
