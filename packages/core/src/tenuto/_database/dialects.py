"""All that differs between PostgreSQL, MySQL and SQLite."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeAlias

from tenuto._base.errors import ConfigurationError

Rows: TypeAlias = Sequence[Sequence[Any]]
Execute: TypeAlias = Callable[[str, Mapping[str, object]], Rows]
"""Runs one statement, whose parameters are written `:name`.

A change that selects nothing gives an empty row for each row that it touched.
"""

# All three take a limit in a 32-bit number of milliseconds.
_LONGEST_LIMIT_SECONDS = 2_000_000


class Dialect(ABC):
    now_ms: str
    """The database's clock. No host's own is trusted with a lease."""
    identity: str
    """A query whose answer is the same through any address of one database, and no other."""
    has_returning = True
    skip_locked = ""
    by_id = ""
    """Follows a table's name in a change that must lock only the rows that it names."""
    latest = ""
    """Ends a query that must see past its transaction's snapshot."""
    blob = ":blob"
    """Stands for the parameter `blob`, whose value comes from `to_blob`."""

    def to_blob(self, data: bytes) -> bytes | str:
        return data

    def insert_if_absent(self, into: str) -> str:
        """An insert that waits for a transaction that has inserted the same id."""
        return f"INSERT INTO {into} ON CONFLICT (id) DO NOTHING"

    def delete(self, execute: Execute, table: str, ids: Sequence[int] | Sequence[str]) -> None:
        """Delete those rows, and lock no others."""
        named = _named(ids)
        execute(f"DELETE FROM {table} WHERE id IN ({', '.join(f':{n}' for n in named)})", named)

    def text(self, stored: object) -> str:
        """The value of a column that holds users' text."""
        return str(stored)

    def folds_ids(self, execute: Execute) -> bool:
        """Whether the outbox's table takes different ids for the same."""
        return False

    def marked(self, sql: str, mark: str) -> str:
        """The statement, with a mark by which `cancel` finds it, also behind a pooler."""
        return f"/* {mark} */ {sql}"

    def cancel(self, execute: Execute, mark: str) -> None:  # noqa: B027
        """Stop the running statements that have that mark."""

    def limit_transaction(self, execute: Execute, seconds: float) -> None:  # noqa: B027
        """In a transaction: bound its waits for locks, and have the server end it if it hangs."""

    @abstractmethod
    def limit_connection(self, execute: Execute, seconds: float) -> AbstractContextManager[None]:
        """The same, where the settings belong to the connection and must be put back."""


class _PostgreSQL(Dialect):
    now_ms = "CAST(floor(extract(epoch FROM statement_timestamp()) * 1000) AS bigint)"
    identity = """SELECT CAST(extract(epoch FROM pg_postmaster_start_time()) AS text),
        current_database(), CAST(CAST(to_regclass('tenuto_outbox') AS oid) AS text)"""
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def cancel(self, execute: Execute, mark: str) -> None:
        sql = """SELECT pg_cancel_backend(pid) FROM pg_stat_activity
                 WHERE state = 'active' AND query LIKE :start"""
        execute(sql, {"start": self.marked("%", mark)})

    def limit_transaction(self, execute: Execute, seconds: float) -> None:
        # A stricter setting of the app's own stands.
        limits = ", ".join(
            f"""set_config('{name}', CAST(CAST(least({_milliseconds(seconds)}, nullif(
                extract(epoch FROM CAST(current_setting('{name}') AS interval)) * 1000, 0
            )) AS integer) AS text), true)"""
            for name in ("lock_timeout", "idle_in_transaction_session_timeout")
        )
        execute(f"SELECT {limits}", {})

    def limit_connection(self, execute: Execute, seconds: float) -> AbstractContextManager[None]:
        return nullcontext()


class _MySQL(Dialect):
    """Users' text is stored as bytes, since its collations ignore case or trailing spaces."""

    now_ms = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)"
    identity = "SELECT @@hostname, @@port, @@datadir, DATABASE()"
    has_returning = False
    # It would rather scan a small table, and wait there for every uncommitted row.
    by_id = "FORCE INDEX (PRIMARY)"
    latest = "LOCK IN SHARE MODE"
    blob = "UNHEX(:blob)"  # Its drivers paste bytes into the statement, and not all do it right.

    def to_blob(self, data: bytes) -> str:
        return data.hex()

    def insert_if_absent(self, into: str) -> str:
        return f"INSERT IGNORE INTO {into}"

    def delete(self, execute: Execute, table: str, ids: Sequence[int] | Sequence[str]) -> None:
        # Only a join makes a DELETE keep to its index. ASCII goes with any collation.
        named = _named(ids)
        value = "CONVERT(:{} USING ascii)" if isinstance(ids[0], str) else ":{}"
        wanted = " UNION ALL ".join(f"SELECT {value.format(name)} AS id" for name in named)
        execute(
            f"""DELETE {table} FROM ({wanted}) wanted
                STRAIGHT_JOIN {table} {self.by_id} ON {table}.id = wanted.id""",
            named,
        )

    def text(self, stored: Any) -> str:
        return stored if isinstance(stored, str) else bytes(stored).decode()

    def cancel(self, execute: Execute, mark: str) -> None:
        sql = "SELECT id FROM information_schema.processlist WHERE info LIKE :start"
        for (id,) in execute(sql, {"start": self.marked("%", mark)}):
            execute(f"KILL QUERY {int(id)}", {})

    def folds_ids(self, execute: Execute) -> bool:
        sql = """SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE()
                 AND table_name = 'tenuto_outbox' AND column_name = 'workflow_id'
                 AND data_type <> 'varbinary'"""
        return bool(execute(sql, {}))

    def limit_connection(self, execute: Execute, seconds: float) -> AbstractContextManager[None]:
        return _lowered(
            execute,
            "SELECT @@innodb_lock_wait_timeout, @@lock_wait_timeout, @@wait_timeout",
            "SET innodb_lock_wait_timeout = {}, lock_wait_timeout = {}, wait_timeout = {}",
            math.ceil(_milliseconds(seconds) / 1000),
        )


class _SQLite(Dialect):
    now_ms = "CAST((julianday('now') - 2440587.5) * 86400000 AS integer)"
    identity = "SELECT file FROM pragma_database_list WHERE name = 'main'"

    def marked(self, sql: str, mark: str) -> str:
        return sql  # Its statements wait for locks only as long as `busy_timeout` says.

    def limit_connection(self, execute: Execute, seconds: float) -> AbstractContextManager[None]:
        return _lowered(
            execute, "PRAGMA busy_timeout", "PRAGMA busy_timeout = {}", _milliseconds(seconds)
        )


DIALECTS: Mapping[str, Dialect] = {
    "postgresql": _PostgreSQL(),
    "mysql": _MySQL(),
    "mariadb": _MySQL(),
    "sqlite": _SQLite(),
}
"""The dialects, by the names that Django and SQLAlchemy give them."""


def dialect_of(vendor: str) -> Dialect:
    if vendor not in DIALECTS:
        raise ConfigurationError(
            f"The outbox and transactional activities are unsupported on {vendor}. "
            "They need PostgreSQL, MySQL, MariaDB or SQLite."
        )
    return DIALECTS[vendor]


def _named(ids: Sequence[object]) -> dict[str, object]:
    return {f"id{index}": id for index, id in enumerate(ids)}


def _milliseconds(seconds: float) -> int:
    return max(math.ceil(min(seconds, _LONGEST_LIMIT_SECONDS) * 1000), 1)


@contextmanager
def _lowered(execute: Execute, read: str, write: str, most: int) -> Iterator[None]:
    [before] = execute(read, {})
    write = f"/* put back by Tenuto */ {write}"  # So that it isn't taken for the app's.
    execute(write.format(*(min(int(value), most) for value in before)), {})
    try:
        yield
    finally:
        with suppress(Exception):  # A lost connection takes its settings with it.
            execute(write.format(*map(int, before)), {})
