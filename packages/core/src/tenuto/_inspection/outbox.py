"""Inspecting and repairing the outbox, across the app's databases."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from temporalio.api.common.v1 import Payload

from tenuto._app.application import Application
from tenuto._base.errors import TenutoError
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.stores import MissingTablesError
from tenuto._features.outbox.background import table_of
from tenuto._features.outbox.requests import read_request
from tenuto._features.outbox.table import Counts, Entry, OutboxTable

USUAL_SECONDS = 10
"""A request that has waited for longer is late."""
_PAGE = 500
_MOST_OF_ONE_ID = 20


@dataclass(frozen=True)
class OutboxRequest:
    """A request that is still in the outbox."""

    id: str
    """The request's id, as `outbox status` shows it."""
    state: str
    kind: str
    workflow_id: str
    namespace: str
    attempts: int
    written: datetime
    reason: str


@dataclass(frozen=True)
class OutboxOverview:
    """The outbox's counts, and its first requests: failed, in other namespaces, and waiting."""

    namespace: str
    """The app's namespace."""
    waiting: int
    failed: int
    in_other_namespaces: int
    requests: list[OutboxRequest]
    oldest_waiting_seconds: float = 0


def overview(app: Application, limit: int) -> OutboxOverview:
    with open_tables(app) as tables:
        counts = total(tables)
        requests = [
            _as_request(name, entry)
            for listed in (
                OutboxTable.failures,
                OutboxTable.in_other_namespaces,
                OutboxTable.waiting,
            )
            for name, table in tables.items()
            for entry in listed(table, limit)
        ]
    namespace = app.connection.endpoint.namespace
    return OutboxOverview(
        namespace,
        counts.waiting,
        counts.failed,
        counts.in_other_namespaces,
        requests,
        counts.oldest_waiting_seconds,
    )


def requests_of(app: Application, workflow_id: str) -> list[OutboxRequest]:
    with open_tables(app) as tables:
        return [
            _as_request(name, entry)
            for name, table in tables.items()
            for entry in table.entries_of(workflow_id, _MOST_OF_ONE_ID)
        ]


def find(app: Application, text: str) -> OutboxRequest:
    with open_tables(app) as tables:
        table, row_id = locate(tables, text)
        if not (entry := table.entry(row_id)):
            raise no_such_request(text)
        return _as_request(text.rpartition(":")[0] or "default", entry)


def _as_request(database: str, entry: Entry) -> OutboxRequest:
    return OutboxRequest(
        label(database, entry.id),
        entry.state,
        entry.kind,
        entry.workflow_id,
        entry.namespace,
        entry.attempts,
        datetime.fromtimestamp(entry.created_ms / 1000, UTC),
        entry.reason,
    )


@contextmanager
def open_tables(app: Application) -> Iterator[dict[str, OutboxTable]]:
    """Open each database's outbox. One without the tables is left out, unless all are."""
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


@contextmanager
def tables_if_any(app: Application) -> Iterator[dict[str, OutboxTable]]:
    """`open_tables` for an app that may have no database, or none of Tenuto's tables."""
    with ExitStack() as stack:
        tables = {}
        with suppress(MissingTablesError):
            tables = stack.enter_context(open_tables(app)) if app.databases else {}
        yield tables


@contextmanager
def outage_explained() -> Iterator[None]:
    try:
        yield
    except TenutoError:
        raise
    except Exception as error:  # Each driver has errors of its own.
        raise TenutoError(f"The outbox can't be read: {' '.join(str(error).split())}") from error


def unsent_input(app: Application, workflow_id: str) -> list[Payload] | None:
    """Read an unsent start's input on the caller's connections, which see its open transaction."""
    for store in app.require_databases().stores():
        with suppress(MissingTablesError), store.connect() as execute:
            table = table_of(app.connection, store, execute)
            for row in table.rows_of(app.connection.endpoint.namespace, workflow_id, 1):
                return list(read_request(row).input.payloads) if row.kind == "start" else None
    return None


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


def no_such_request(text: str) -> TenutoError:
    return TenutoError(f"There is no request {text}, or it is being sent just now.")


def retry_one(app: Application, text: str) -> int:
    """Retry a request. One in another namespace moves here, with the rest for its workflow id."""
    with open_tables(app) as tables:
        table, row_id = locate(tables, text)
        entry = table.entry(row_id)
        if entry and entry.namespace != table.namespace:
            return adopt(table, entry.namespace, entry.workflow_id)
        if not table.retry([row_id]):
            raise no_such_request(text)
        return 1


def discard(app: Application, text: str) -> None:
    with open_tables(app) as tables:
        table, row_id = locate(tables, text)
        if not table.discard(row_id):
            raise no_such_request(text)


def retry_all(table: OutboxTable) -> int:
    # Listed first, or one that fails again at once would be retried without end.
    ids = [entry.id for entry in table.failures(table.counts().failed)]
    return sum(table.retry(ids[start : start + _PAGE]) for start in range(0, len(ids), _PAGE))


def adopt(table: OutboxTable, namespace: str, workflow_id: str | None = None) -> int:
    """Move another namespace's rows here in order, and raise at one that is being sent."""
    count = 0
    while namespace != table.namespace and (rows := table.rows_of(namespace, workflow_id, _PAGE)):
        for row in rows:
            if copies := table.jobs_left_by(row, namespace, _PAGE):
                table.delete(copies)
                break  # The page is read again, without them.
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
