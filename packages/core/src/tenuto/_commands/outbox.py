"""`outbox status`, `retry`, `discard` and `relay`."""

import signal
import threading
from argparse import Namespace

from tenuto._application import Application
from tenuto._commands.console import Console, counted, show_logs
from tenuto._durations import in_words
from tenuto._errors import TenutoError, UnavailableError
from tenuto._outbox.background import start_relays
from tenuto._outbox.inspection import label, locate, open_tables, total
from tenuto._outbox.relay import OutageError, Relay

_MOST_SHOWN = 1000


def status(app: Application, arguments: Namespace, console: Console) -> None:
    """Count the waiting requests, and list the failed ones."""
    with open_tables(app) as tables:
        counts = total(tables)
        others = sorted({name for table in tables.values() for name in table.other_namespaces()})
        failed = [
            entry._asdict() | {"id": label(name, entry.id)}
            for name, table in tables.items()
            for entry in table.entries(failed=True, limit=_MOST_SHOWN)
        ]
    if arguments.json:
        console.json(counts._asdict() | {"failures": failed, "other_namespaces": others})
        return
    age = f" (the oldest for {in_words(counts.oldest_waiting_seconds)})" if counts.waiting else ""
    console.say(f"{counts.waiting:,} waiting{age}, {counts.failed:,} failed")
    if failed:
        columns = ("id", "state", "kind", "workflow_id", "reason")
        rows = ([each[column] for column in columns] for each in failed)
        console.table(("ID", "STATE", "KIND", "WORKFLOW", "REASON"), rows)
    if others:
        console.say(f"There are also requests for other namespaces: {', '.join(others)}")


def retry(app: Application, arguments: Namespace, console: Console) -> None:
    """Have a failed request sent again, or all of them."""
    with open_tables(app) as tables:
        if arguments.id is None:
            count = sum(table.retry(None) for table in tables.values())
        else:
            table, row_id = locate(tables, arguments.id)
            if not (count := table.retry(row_id)):
                raise _no_such_request(arguments.id)
    console.say(f"{counted(count, 'request')} will be sent again.")


def discard(app: Application, arguments: Namespace, console: Console) -> None:
    """Give a request up."""
    with open_tables(app) as tables:
        table, row_id = locate(tables, arguments.id)
        if not table.discard(row_id):
            raise _no_such_request(arguments.id)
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


def _no_such_request(text: str) -> TenutoError:
    return TenutoError(f"There is no request {text}, or it is being sent just now.")
