"""Writing a row that belongs to no session.

The caller may hold one of its pool's connections, and with all of them held, nobody could get a
second. So each process keeps one more, on a thread that suits an async driver too.
"""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack

from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.dialects import Execute, Rows
from tenuto._database.hazards import OutboxCall
from tenuto._database.stores import Store, Transaction


class Autocommit(Transaction):
    def __init__(self, store: Store, apart: Store | None = None) -> None:
        """`apart` is the same store with a pool of its own. Without it, nothing is kept open."""
        self.store, self._apart = store, apart
        self._kept: dict[int, tuple[threading.Lock, list[Execute]]] = {}
        """By process id, since a fork inherits no threads."""

    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows:
        if self._apart is None:
            with self.store.connect() as execute:
                return execute(sql, parameters)
        lock, opened = self._kept.setdefault(os.getpid(), (threading.Lock(), []))
        with lock:
            if not opened:
                stack = ExitStack()
                opened.append(stack.enter_context(connect_with_deadline(self._apart)))
                weakref.finalize(self, _close, os.getpid(), stack)
            return opened[0](sql, parameters)

    def follow(self, call: OutboxCall, after_commit: Callable[[], None]) -> None:
        after_commit()


def _close(pid: int, stack: ExitStack) -> None:
    if pid == os.getpid():
        stack.close()
