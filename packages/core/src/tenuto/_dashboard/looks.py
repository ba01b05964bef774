"""Costly looks at the server, which all of a process's viewers share.

A look is made on a thread of its own, and is followed by a rest that grows with its cost.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic
from weakref import WeakKeyDictionary

from tenuto._app.application import Application
from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import translated
from tenuto._base.clocks import monotonic
from tenuto._base.errors import TenutoError
from tenuto._base.generics import T
from tenuto._base.loops import in_the_background, run_blocking

_SHORTEST_REST = 2
_RESTS_TO_A_LOOK = 5
_USABLE_SECONDS = 20
_MOST_SECONDS = 30
_MOST_KEPT = 100


@dataclass(frozen=True)
class Sight(Generic[T]):
    """What a look has found. It has neither a value nor a problem while the first goes on."""

    value: T | None = None
    problem: str | None = None
    time: datetime | None = None
    rests_until: float = 0


@dataclass
class Look(Generic[T]):
    earlier: Sight[T]
    latest: Future[Sight[T]] = field(default_factory=Future)

    def sight(self, patience: float) -> Sight[T]:
        """The latest if it comes within that many seconds, or else a recent one."""
        if not self.latest.done():
            run_blocking(_wait(self.latest, patience))
        return self.latest.result() if self.latest.done() else self.earlier


_looks: WeakKeyDictionary[Connection, dict[Hashable, Look[Any]]] = WeakKeyDictionary()


def look(app: Application, key: Hashable, ask: Callable[[], Coroutine[Any, Any, T]]) -> Look[T]:
    """Begin a look, unless one with that key is going on or resting."""
    looks, earlier = _looks.setdefault(app.connection, {}), Sight[T]()
    if (last := looks.get(key)) and last.latest.done():
        overdue = monotonic() - last.latest.result().rests_until
        if overdue > 0 and looks.get(key) is last:
            looks.pop(key, None)
            earlier = last.latest.result() if overdue < _USABLE_SECONDS else earlier
    if len(looks) > _MOST_KEPT:
        looks.clear()
    own = Look(earlier)
    if (shared := looks.setdefault(key, own)) is own:
        in_the_background(_find(app, ask, own.latest))
    return shared


def forget(app: Application) -> None:
    """An action makes what has been seen untrue."""
    _looks.pop(app.connection, None)


async def _find(
    app: Application, ask: Callable[[], Coroutine[Any, Any, T]], result: Future[Sight[T]]
) -> None:
    time, began, value, problem = datetime.now(UTC), monotonic(), None, None
    try:
        with translated(app.connection.endpoint):
            value = await asyncio.wait_for(ask(), _MOST_SECONDS)
    except TimeoutError:
        problem = f"Temporal has not answered within {_MOST_SECONDS} seconds."
    except Exception as error:
        problem = str(error) if isinstance(error, TenutoError) else repr(error)
    rest = 0 if problem else _RESTS_TO_A_LOOK * (monotonic() - began)
    result.set_result(Sight(value, problem, time, monotonic() + max(rest, _SHORTEST_REST)))


async def _wait(future: Future[Any], seconds: float) -> None:
    await asyncio.wait([asyncio.wrap_future(future)], timeout=seconds)
