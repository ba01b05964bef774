"""Joining a transaction that belongs to an event loop."""

import asyncio
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy.ext.asyncio import async_session

from tenuto._base.generics import T
from tenuto._database.alchemy_writes import ConnectionWrites
from tenuto._database.dialects import Rows
from tenuto._database.hazards import OutboxCall
from tenuto._database.open_writes import Writes
from tenuto._database.stores import Store, Transaction, Within

_turns: weakref.WeakKeyDictionary[Writes, asyncio.Lock] = weakref.WeakKeyDictionary()


def is_async_transaction(writes: Any) -> bool:
    if isinstance(writes, ConnectionWrites):
        return bool((connection := writes.connection()) and connection.dialect.is_async)
    return async_session(writes.session()) is not None


class OnItsLoop(Transaction):
    """An async transaction as a blocking call on another thread sees it."""

    def __init__(self, within: Within, loop: asyncio.AbstractEventLoop, store: Store) -> None:
        self.store, self._within, self._loop = store, within, loop

    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows:
        return self._wait(lambda own: own.execute(sql, parameters))

    def lend(self, work: Callable[[], None]) -> None:
        self._wait(lambda own: own.lend(work))

    def follow(self, call: OutboxCall, after_commit: Callable[[], None]) -> None:
        self._wait(lambda own: own.follow(call, after_commit))

    def _wait(self, work: Callable[[Transaction], T]) -> T:
        async def run() -> T:
            return await self._within(work)

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()


def in_turn(writes: Writes, within: Within) -> Within:
    """Serialise calls on a session, which serves one task at a time. The app may gather them."""

    async def run(work: Callable[[Transaction], T], /) -> T:
        async with _turns.setdefault(writes, asyncio.Lock()):
            return await within(work)

    return run
