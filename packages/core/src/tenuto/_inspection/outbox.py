"""The outbox as an operator sees it and mends it, across the app's databases."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tenuto._application import Application
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.outbox_table import Counts, OutboxTable
from tenuto._database.stores import MissingTablesError
from tenuto._errors import TenutoError
from tenuto._outbox.background import table_of
from tenuto._outbox.requests import read_request

_PAGE = 500


@contextmanager
def open_tables(app: Application) -> Iterator[dict[str, OutboxTable]]:
    """By database. One without the tables is left out, unless all are."""
    databases = app.require_databases()
    with ExitStack() as stack:
        tables, missing = {}, []
        for store in databases.stores() or [databases.store(None)]:
            execute = stack.enter_context(connect_with_deadline(store))
            table = table_of(app.connection, store, execute)
            try:
                table.entry(0)
                tables[store.name] = table
            except MissingTablesError as error:
                missing.append(error)
        if missing and not tables:
            raise missing[0]
        yield tables


def total(tables: dict[str, OutboxTable]) -> Counts:
    each = [table.counts() for table in tables.values()]
    return Counts(
        sum(counts.waiting for counts in each),
        sum(counts.failed for counts in each),
        max((counts.oldest_waiting_seconds for counts in each), default=0),
        sum(counts.in_other_namespaces for counts in each),
    )


def label(database: str, row_id: int) -> str:
    return str(row_id) if database == "default" else f"{database}:{row_id}"


def locate(tables: dict[str, OutboxTable], text: str) -> tuple[OutboxTable, int]:
    database, _, number = text.rpartition(":")
    table = tables.get(database or "default")
    if table is None or not (number.isascii() and number.isdigit() and len(number) < 19):
        raise TenutoError(f"{text!r} is not an ID as `outbox status` shows them.")
    return table, int(number)


def retry(table: OutboxTable, row_id: int) -> int:
    """A row of another namespace moves to this one, with the others of its workflow id."""
    entry = table.entry(row_id)
    if entry and entry.namespace != table.namespace:
        return adopt(table, entry.namespace, entry.workflow_id)
    return table.retry([row_id])


def retry_all(table: OutboxTable) -> int:
    # Listed first, or one that fails again at once would be retried without end.
    ids = [entry.id for entry in table.failures(table.counts().failed)]
    return sum(table.retry(ids[start : start + _PAGE]) for start in range(0, len(ids), _PAGE))


def adopt(table: OutboxTable, namespace: str, workflow_id: str | None = None) -> int:
    """Move rows in their order. It stops at one that is being sent, which none may overtake."""
    count = 0
    while namespace != table.namespace and (rows := table.rows_of(namespace, workflow_id, _PAGE)):
        for row in rows:
            try:
                request = read_request(row)
            except ValueError as error:
                raise TenutoError(f"Request {row.id} can't be moved. {error}") from None
            request.namespace = table.namespace
            if not table.adopt(row, request.SerializeToString()):
                raise TenutoError(
                    f"Request {row.id} is being sent to {namespace!r} just now. "
                    f"{count:,} were moved before it. Try again."
                )
            count += 1
    return count
