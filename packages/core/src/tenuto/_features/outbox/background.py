"""The thread in every worker that sends what the outbox has."""

import asyncio
import logging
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
from tenuto._features.outbox.relay import OutageError, Relay
from tenuto._features.outbox.starts import Starts
from tenuto._features.outbox.table import OutboxTable
from tenuto._features.transactions.pruning import prune_page

logger = logging.getLogger("tenuto.outbox")

POLL_SECONDS = 1.0
_PRUNE_SECONDS = 600
_REMINDER_SECONDS = 60


def table_of(connection: Connection, store: Store, execute: Execute) -> OutboxTable:
    return OutboxTable(execute, dialect_for(store), connection.endpoint.namespace)


class Complaints:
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
    complaints, has_told_of_tables = Complaints(), False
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
