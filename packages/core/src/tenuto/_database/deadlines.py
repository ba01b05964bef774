"""A deadline for the statements of relays and commands, which no driver offers for all of them.

A blocking driver can't be interrupted. So its connection lives on a thread of its own, which is
left behind when it stalls. Its statement is cancelled, and the next one connects again.
"""

import queue
import threading
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from tenuto._base.clocks import monotonic
from tenuto._base.errors import TenutoError
from tenuto._database.dialects import Execute, Rows
from tenuto._database.stores import Store, dialect_for

STATEMENT_SECONDS = 10.0
_STALLS_BEFORE_BACKING_OFF = 3


class DatabaseStalledError(TenutoError):
    pass


@contextmanager
def connect_with_deadline(store: Store) -> Iterator[Execute]:
    if store.is_connected:  # As in the admin, or in a test whose rows no other thread can see.
        with store.connect() as execute:
            yield execute
        return
    statements = _Statements(store)
    try:
        yield statements.execute
    finally:
        statements.close()


class _Statements:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._thread: _ConnectionThread | None = _ConnectionThread(store)
        self._stalled: list[_ConnectionThread] = []
        self._stalled_at = 0.0

    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows:
        thread = self._thread = self._thread or self._connect()
        rows: Future[Rows] = Future()
        thread.statements.put((sql, parameters, rows))
        try:
            rows.exception(STATEMENT_SECONDS)
        except TimeoutError:
            thread.statements.put(None)
            threading.Thread(target=thread.cancel, name="tenuto-database", daemon=True).start()
            self._stalled.append(thread)
            self._thread, self._stalled_at = None, monotonic()
            raise self._no_answer() from None
        return rows.result()

    def close(self) -> None:
        if self._thread:
            self._thread.statements.put(None)
            self._thread.join(STATEMENT_SECONDS)

    def _connect(self) -> "_ConnectionThread":
        # Behind a long lock, each thread that is left behind keeps one of the server's connections.
        self._stalled = [thread for thread in self._stalled if thread.is_alive()]
        excess = len(self._stalled) - _STALLS_BEFORE_BACKING_OFF
        if excess >= 0 and monotonic() < self._stalled_at + STATEMENT_SECONDS * 2**excess:
            raise self._no_answer()
        return _ConnectionThread(self._store)

    def _no_answer(self) -> DatabaseStalledError:
        return DatabaseStalledError(
            f"The database {self._store.name!r} gave no answer in {STATEMENT_SECONDS:g} s."
        )


class _ConnectionThread(threading.Thread):
    def __init__(self, store: Store) -> None:
        super().__init__(name="tenuto-database", daemon=True)
        self._store = store
        self._mark = f"tenuto {uuid.uuid4().hex}"
        self.statements: queue.SimpleQueue[
            tuple[str, Mapping[str, object], Future[Rows]] | None
        ] = queue.SimpleQueue()
        self.start()

    def cancel(self) -> None:
        """Stop its statement, from another connection. The stall itself has been reported."""
        with suppress(Exception), self._store.connect() as execute:
            dialect_for(self._store).cancel(execute, self._mark)

    def run(self) -> None:
        dialect = dialect_for(self._store)
        with self._store.connect() as execute:
            while statement := self.statements.get():
                sql, parameters, rows = statement
                try:
                    rows.set_result(execute(dialect.marked(sql, self._mark), parameters))
                except Exception as error:
                    rows.set_exception(error)
