"""The threads that send rows: one after each commit, and a relay in every worker."""

import asyncio
import atexit
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tenuto._app.application import Application
from tenuto._app.connection import Connection
from tenuto._base.clocks import monotonic
from tenuto._database.deadlines import DatabaseStalledError, connect_with_deadline
from tenuto._database.dialects import Execute
from tenuto._database.stores import MissingTablesError, Store, dialect_for
from tenuto._features.jobs.kept import may_be_retried
from tenuto._features.outbox.agenda import BATCH
from tenuto._features.outbox.relay import OutageError, Relay
from tenuto._features.outbox.starts import Starts
from tenuto._features.outbox.table import OutboxTable
from tenuto._features.transactions.pruning import prune_page

logger = logging.getLogger("tenuto.outbox")

POLL_SECONDS = 1.0
_PRUNE_SECONDS = 600
_REMINDER_SECONDS = 60
_IDLE_SECONDS = 30
_EXIT_SECONDS = 2
# Past this many ids, the quick send leaves the rest to the relays.
_MOST_PENDING = 10_000


def table_of(connection: Connection, store: Store, execute: Execute) -> OutboxTable:
    return OutboxTable(execute, dialect_for(store), connection.endpoint.namespace)


class _Complaints:
    """Says what is wrong once a minute at most."""

    def __init__(self) -> None:
        self._next = 0.0

    def report(self, store: Store, error: Exception) -> None:
        if monotonic() >= self._next:
            self._next = monotonic() + _REMINDER_SECONDS
            known = isinstance(error, OutageError | MissingTablesError | DatabaseStalledError)
            logger.warning(
                "The outbox in %r is not being sent, and will be tried again: %s",
                store.name,
                error,
                exc_info=None if known else error,
            )


@asynccontextmanager
async def relaying(app: Application) -> AsyncIterator[None]:
    stop = threading.Event()
    threads = [] if app.environment.is_test else start_relays(app, stop)
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            await asyncio.to_thread(thread.join)


def start_relays(app: Application, stop: threading.Event) -> list[threading.Thread]:
    threads = [
        threading.Thread(
            target=_relay, args=(app.connection, store, stop), name="tenuto-relay", daemon=True
        )
        for store in (app.databases.stores() if app.databases else ())
    ]
    for thread in threads:
        thread.start()
    return threads


def _relay(connection: Connection, store: Store, stop: threading.Event) -> None:
    complaints, has_told_of_tables = _Complaints(), False
    prune_at, pruned_to, starts = 0.0, "", Starts(connection)
    with connect_with_deadline(store) as execute:
        relay = Relay(connection, table := table_of(connection, store, execute))
        while not stop.is_set():
            pause = POLL_SECONDS
            try:
                relay.agenda.go_on_with(starts.take())
                relay.sweep(_for_one_turn(stop))
                if monotonic() >= prune_at:  # A page each turn, to spare the server.
                    pruned_to = prune_page(connection, table.results, pruned_to, may_be_retried)
                    prune_at = 0 if pruned_to else monotonic() + _PRUNE_SECONDS
                pause = 0 if relay.agenda else pause
            except MissingTablesError as error:
                # The app may have no use for them, and hears at once if it has.
                logger.log(logging.DEBUG if has_told_of_tables else logging.INFO, "%s", error)
                has_told_of_tables, pause = True, 10 * POLL_SECONDS
            except Exception as error:
                complaints.report(store, error)
            stop.wait(pause)


def _for_one_turn(stop: threading.Event) -> Callable[[], bool]:
    until = monotonic() + POLL_SECONDS
    return lambda: not stop.is_set() and monotonic() < until


class _QuickSender:
    """Sends rows after their commit, on a thread that ends when it has been idle a while."""

    def __init__(self, connection: Connection, store: Store) -> None:
        self._connection = connection
        self._store = store
        self._pending: dict[str, None] = {}
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_closing = False
        self._complaints = _Complaints()

    def add(self, workflow_id: str) -> None:
        with self._changed:
            if len(self._pending) < _MOST_PENDING:
                self._pending[workflow_id] = None
            if self._thread is None:
                self._thread = self._start()
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closing, thread = True, self._thread
            self._changed.notify()
        if thread:
            thread.join(_EXIT_SECONDS)

    def _start(self) -> threading.Thread:
        """Wait until it has its own threads, which Python 3.12 refuses once the program ends."""
        is_ready = threading.Event()
        thread = threading.Thread(
            target=self._run, args=(is_ready,), name="tenuto-outbox", daemon=True
        )
        thread.start()
        is_ready.wait(_EXIT_SECONDS)
        return thread

    def _run(self, is_ready: threading.Event) -> None:
        with connect_with_deadline(self._store) as execute:
            is_ready.set()
            relay = Relay(self._connection, table_of(self._connection, self._store, execute))
            moving: set[str] = set()
            while batch := moving | self._take(wait=not moving):
                try:
                    moving = relay.send(batch)
                except Exception as error:
                    moving = set()
                    self._complaints.report(self._store, error)

    def _take(self, *, wait: bool) -> set[str]:
        with self._changed:
            if wait:
                self._changed.wait_for(lambda: self._pending or self._is_closing, _IDLE_SECONDS)
                if not self._pending:
                    self._thread = None
            taken = set(list(self._pending)[:BATCH])
            for workflow_id in taken:
                del self._pending[workflow_id]
            return taken


_senders: dict[tuple[int, Connection, str], _QuickSender] = {}


def send_soon(app: Application, store: Store, workflow_id: str) -> None:
    if app.environment.is_test:
        return
    key = (os.getpid(), app.connection, store.name)
    sender = _senders.get(key) or _senders.setdefault(key, _QuickSender(app.connection, store))
    sender.add(workflow_id)


@atexit.register
def finish_sending() -> None:
    """Give a short program's last requests a moment. The relays send what is left."""
    for key in [key for key in _senders if key[0] == os.getpid()]:
        _senders.pop(key).close()
