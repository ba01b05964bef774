"""The outbox as an operator sees it, across the app's databases."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tenuto._application import Application
from tenuto._database.outbox_table import Counts, OutboxTable
from tenuto._database.stores import MissingTablesError
from tenuto._errors import TenutoError
from tenuto._outbox.background import table_of


@contextmanager
def open_tables(app: Application) -> Iterator[dict[str, OutboxTable]]:
    """By database. One without the tables is left out, unless all are."""
    with ExitStack() as stack:
        tables, missing = {}, []
        for store in app.require_databases().stores():
            table = table_of(app.connection, store, stack.enter_context(store.connect()))
            try:
                table.entries(failed=False, limit=1)
                tables[store.name] = table
            except MissingTablesError as error:
                missing.append(error)
        if missing and not tables:
            raise missing[0]
        yield tables


def total(tables: dict[str, OutboxTable]) -> Counts:
    each = [table.counts() for table in tables.values()]
    oldest = max((counts.oldest_waiting_seconds for counts in each), default=0)
    return Counts(sum(c.waiting for c in each), sum(c.failed for c in each), oldest)


def label(database: str, row_id: int) -> str:
    return str(row_id) if database == "default" else f"{database}:{row_id}"


def locate(tables: dict[str, OutboxTable], text: str) -> tuple[OutboxTable, int]:
    database, _, number = text.rpartition(":")
    table = tables.get(database or "default")
    if table is None or not (number.isascii() and number.isdigit() and len(number) < 19):
        raise TenutoError(f"{text!r} is not an ID as `outbox status` shows them.")
    return table, int(number)
