"""Noting what SQLAlchemy's sessions and connections write, until they commit or roll back."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import event
from sqlalchemy.engine import Connection, Engine
from sqlalchemy.orm import Session, SessionTransaction

from tenuto._base.test_runs import is_running_tests, is_setting_up_a_test
from tenuto._database.hazards import has_written
from tenuto._database.open_writes import Writes

_KEY = "tenuto.writes"


class SessionWrites(Writes):
    def __init__(self, session: Session) -> None:
        self.session = weakref.ref(session)
        self.engines: dict[Engine, SessionTransaction | None] = {}
        """The engines that the session has written to, each with its first write's savepoint."""

    @classmethod
    def of(cls, session: Session) -> "SessionWrites":
        if _KEY not in session.info:
            session.info[_KEY] = cls(session)
        writes: SessionWrites = session.info[_KEY]
        return writes

    @property
    def are_uncommitted(self) -> bool:
        if (session := self.session()) is None:
            return False
        is_changed = any(map(session.is_modified, session.dirty))
        return bool(self.engines or session.new or session.deleted or is_changed)


class ConnectionWrites(Writes):
    def __init__(self, connection: Connection) -> None:
        self.connection = weakref.ref(connection)
        self.has_written = False
        self.at_commit: list[Callable[[], None]] = []
        self.holder: SessionWrites | None = None
        """The writes of the session that is using this connection, whose commit is what counts."""

    @classmethod
    def of(cls, connection: Connection) -> "ConnectionWrites":
        if connection not in _by_connection:
            _by_connection[connection] = cls(connection)
        return _by_connection[connection]

    @property
    def are_uncommitted(self) -> bool:
        connection = self.connection()
        return bool(self.has_written and connection and _by_connection.get(connection) is self)


_by_connection: weakref.WeakKeyDictionary[Connection, ConnectionWrites]
_by_connection = weakref.WeakKeyDictionary()


def is_in_autocommit(connection: Connection) -> bool:
    driver: Any = connection.connection
    # SQLAlchemy's recipe for savepoints on SQLite sets autocommit, and then sends its own BEGIN.
    has_begun = getattr(driver.driver_connection, "in_transaction", False)
    with suppress(NotImplementedError, AttributeError):  # Not every dialect can tell.
        return not has_begun and connection.dialect.detect_autocommit_setting(
            driver.dbapi_connection
        )
    return False


def is_within(inner: SessionTransaction | None, outer: SessionTransaction | None) -> bool:
    """Whether one savepoint is inside another. None stands for the whole transaction."""
    while inner not in (None, outer):
        inner = inner and inner.parent
    return inner is outer


@event.listens_for(Engine, "after_cursor_execute")
def _note_write(connection: Connection, cursor: object, sql: str, *rest: object) -> None:
    if not has_written(sql, cursor) or is_setting_up_a_test() or is_in_autocommit(connection):
        return
    own = ConnectionWrites.of(connection)
    if own.holder and (session := own.holder.session()) and session.in_transaction():
        own.holder.engines.setdefault(connection.engine, session.get_nested_transaction())
        own.holder.note()
        # The app's own connection outlasts the session's commit. A test's is never committed.
        if not isinstance(session.bind, Connection) or is_running_tests():
            return
    own.has_written = True
    own.note()


@event.listens_for(Engine, "commit")
def _note_commit(connection: Connection) -> None:
    own = _by_connection.pop(connection, None)
    for act in own.at_commit if own else ():
        act()


@event.listens_for(Engine, "rollback")
def _note_rollback(connection: Connection) -> None:
    _by_connection.pop(connection, None)


@event.listens_for(Session, "after_begin")
def _note_begin(session: Session, _: SessionTransaction, connection: Connection) -> None:
    writes = ConnectionWrites.of(connection).holder = SessionWrites.of(session)
    writes.note()


@event.listens_for(Session, "after_attach")
def _note_object(session: Session, _: object) -> None:
    SessionWrites.of(session).note()


@event.listens_for(Session, "after_rollback")
def _forget_the_undone(session: Session) -> None:
    writes, undone = SessionWrites.of(session), session.get_nested_transaction()
    writes.engines = {e: at for e, at in writes.engines.items() if not is_within(at, undone)}


@event.listens_for(Session, "after_commit", insert=True)
def _forget_the_committed(session: Session) -> None:
    """Forget the writes before the app's own listeners run, which may make direct calls."""
    if not session.in_nested_transaction():
        SessionWrites.of(session).engines.clear()


@event.listens_for(Session, "after_transaction_end")
def _forget_all(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        SessionWrites.of(session).engines.clear()
