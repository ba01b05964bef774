"""`outbox status`, `retry`, `discard` and `relay`."""

import signal
import threading
from argparse import Namespace
from collections.abc import Callable

from tenuto._app.application import Application
from tenuto._base.durations import in_words
from tenuto._base.errors import TenutoError, UnavailableError, suggest
from tenuto._base.plurals import counted
from tenuto._commands.console import Console, printable, show_logs
from tenuto._features.outbox.background import start_relays
from tenuto._features.outbox.relay import OutageError, Relay
from tenuto._features.outbox.table import Entry, OutboxTable
from tenuto._inspection import outbox as inspection
from tenuto._inspection.outbox import label, open_tables, total

_MOST_SHOWN = 1000


def status(app: Application, arguments: Namespace, console: Console) -> None:
    """Count the waiting requests, and list the failed ones."""
    with open_tables(app) as tables:
        counts = total(tables)
        others = sorted({name for table in tables.values() for name in table.other_namespaces()})
        failed = _listed(tables, OutboxTable.failures)
        astray = _listed(tables, OutboxTable.in_other_namespaces)
        delayed = [each for each in _listed(tables, OutboxTable.waiting) if each["reason"]]
    if arguments.json:
        lists = {"failures": failed, "other_namespaces": others, "other_requests": astray}
        console.json(counts._asdict() | lists)
        return
    oldest = counts.oldest_waiting_seconds
    age = f" (the oldest for {in_words(oldest)})" if oldest else ""
    console.say(f"{counts.waiting:,} waiting{age}, {counts.failed:,} failed")
    if delayed:
        console.say(
            printable(f"The first delayed request could not be sent: {delayed[0]['reason']}")
        )
    _show(console, failed, "state")
    if others:
        console.say(
            printable(
                f"There are also requests for other namespaces: {', '.join(others)}. No relay of "
                f"this app sends these {counts.in_other_namespaces:,}. If they were meant for "
                f"{app.connection.endpoint.namespace!r}, run `outbox retry --namespace NAME`."
            )
        )
        _show(console, astray, "namespace")


def _listed(
    tables: dict[str, OutboxTable], entries: Callable[[OutboxTable, int], list[Entry]]
) -> list[dict[str, object]]:
    return [
        entry._asdict() | {"id": label(name, entry.id)}
        for name, table in tables.items()
        for entry in entries(table, _MOST_SHOWN)
    ]


def _show(console: Console, entries: list[dict[str, object]], second_column: str) -> None:
    if entries:
        columns = ("id", second_column, "kind", "workflow_id", "reason")
        rows = ([each[column] for column in columns] for each in entries)
        console.table(("ID", second_column.upper(), "KIND", "WORKFLOW", "REASON"), rows)


def retry(app: Application, arguments: Namespace, console: Console) -> None:
    """Send a failed request again, or all of them."""
    if arguments.id is not None:
        count = inspection.retry_one(app, arguments.id)
    else:
        with open_tables(app) as tables:
            others = {name for table in tables.values() for name in table.other_namespaces()}
            if arguments.namespace not in (None, *others):
                nearest = suggest(arguments.namespace, others)
                raise TenutoError(f"No request is for another namespace of that name. {nearest}")
            count = sum(
                inspection.retry_all(table)
                if arguments.namespace is None
                else inspection.adopt(table, arguments.namespace)
                for table in tables.values()
            )
    console.say(f"{counted(count, 'request')} will be sent again.")


def discard(app: Application, arguments: Namespace, console: Console) -> None:
    """Discard a request, so that it is never sent."""
    inspection.discard(app, arguments.id)
    console.say(f"Request {arguments.id} is discarded.")


def relay(app: Application, arguments: Namespace, console: Console) -> None:
    """Send the outbox without running a worker."""
    show_logs()
    with open_tables(app) as tables:
        if arguments.once:
            relays = [Relay(app.connection, table) for table in tables.values()]
            try:
                for each in relays:
                    each.sweep()
            except OutageError as error:
                raise UnavailableError(f"Temporal is unavailable: {error}") from None
            console.say(f"{counted(sum(each.delivered for each in relays), 'request')} sent.")
            return
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    console.say(f"Relaying the outbox to {app.connection.endpoint.address}")
    for thread in start_relays(app, stop):
        thread.join()
