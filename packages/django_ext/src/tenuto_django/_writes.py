"""Noting what a connection writes, until its transaction commits or rolls back."""

from collections.abc import Callable
from typing import Any

from django.db import connections
from django.db.backends.signals import connection_created

from tenuto import ext
from tenuto_django._private import has_own_transaction, is_marked, mark_until_the_end


class ConnectionWrites(ext.Writes):
    """Notes a connection's writes, as one of its `execute_wrappers`."""

    def __init__(self, connection: Any) -> None:
        self.alias: str = connection.alias
        self._connection = connection

    @property
    def are_uncommitted(self) -> bool:
        return has_writes(self._connection)

    def __call__(self, execute: Callable[..., object], sql: str, *details: Any) -> object:
        result, connection = execute(sql, *details), self._connection
        is_by_hand = not (connection.autocommit or connection.in_atomic_block)
        if (is_by_hand or has_own_transaction(connection)) and ext.Store.has_written(
            sql, details[-1]["cursor"]
        ):
            if not has_writes(connection):
                mark_until_the_end(connection, _mark)
            self.note()
        return result


def has_writes(connection: Any) -> bool:
    return is_marked(connection, _mark)


def watch_connections() -> None:
    connection_created.connect(_watch)
    for connection in connections.all(initialized_only=True):
        _watch(connection)


def _watch(connection: Any, **_: object) -> None:
    if not any(isinstance(each, ConnectionWrites) for each in connection.execute_wrappers):
        # Insert first, since leaving an `execute_wrapper` block pops the last wrapper.
        connection.execute_wrappers.insert(0, ConnectionWrites(connection))


def _mark() -> None:
    """A no-op commit callback, which Django keeps exactly as long as a write is uncommitted."""
