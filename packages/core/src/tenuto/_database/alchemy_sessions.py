"""Following SQLAlchemy's sessions: how each transaction ends, and what is written beside it."""

import logging
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from sqlalchemy import Connection, Engine, Pool, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncSession, async_session
from sqlalchemy.orm import Session, SessionTransaction
from sqlalchemy.pool import ConnectionPoolEntry

from tenuto._base.errors import TenutoError
from tenuto._base.units_of_work import unit_of_work
from tenuto._database import hazards
from tenuto._database.alchemy_writes import ConnectionWrites, SessionWrites, is_within
from tenuto._payloads.context.requests import RequestValues

activity_session: ContextVar[Session | AsyncSession | None] = ContextVar(
    "tenuto_session", default=None
)
lent_session: ContextVar[Session | None] = ContextVar("tenuto_lent", default=None)
_disconnected = weakref.WeakSet[Connection]()

_IS_CHANGED = "tenuto.changed"
_NOTES = "tenuto.notes"
_ATTEMPT = "tenuto.transactional"
_MOVE_THE_SETTING = "Keep those rows in the database that the database setting names."


class AttemptRules(NamedTuple):
    engine: Engine
    guard: hazards.WriteGuard
    bind_keys: Mapping[Engine, str]


@dataclass
class _PendingCall:
    call: hazards.OutboxCall
    after_commit: Callable[[], None]
    transaction: SessionTransaction | None
    connection: Connection
    dismiss: Callable[[], object]
    """Cancels the finalizer that logs the call as lost if the session is dropped unclosed."""
    handling: BaseException | None
    """The exception that was being handled at the call, which is no cause of a later close."""


@dataclass
class _Notes:
    """What is known of one session's outermost transaction."""

    calls: list[_PendingCall] = field(default_factory=list)
    is_an_attempts: bool = False
    closed_by: BaseException | None = None


def follow(session: Session, call: hazards.OutboxCall, after_commit: Callable[[], None]) -> None:
    loss = weakref.finalize(session, logging.getLogger("tenuto.outbox").error, hazards.lost(call))
    savepoint, connection = session.get_nested_transaction(), session.connection()
    _notes(session).calls.append(
        _PendingCall(call, after_commit, savepoint, connection, loss.detach, sys.exception())
    )
    _notes(session).is_an_attempts = is_the_activitys(session)
    if proxy := async_session(session):
        _note_why_it_closes(proxy)


def _note_why_it_closes(session: AsyncSession) -> None:
    """Record the exception in flight at `close`, since `async with` closes in another task."""
    reference = weakref.ref(session)

    def close() -> object:
        own = reference()
        assert own
        _notes(own.sync_session).closed_by = sys.exception()
        return type(own).close(own)

    vars(session)["close"] = close


@contextmanager
def as_the_activitys(session: Session | AsyncSession, rules: AttemptRules) -> Iterator[None]:
    activity_session.set(session)
    session.info[_ATTEMPT] = rules
    try:
        yield
    finally:
        del session.info[_ATTEMPT]


def is_the_activitys(session: Session | AsyncSession) -> bool:
    return _ATTEMPT in session.info


@contextmanager
def discarded_if_given_back(connection: Connection) -> Iterator[None]:
    """Discard the connection if a rollback returns it to the pool with the attempt's limits set."""
    info = connection.info
    info[_IS_CHANGED] = True
    try:
        yield
    finally:
        info.pop(_IS_CHANGED, None)


@event.listens_for(Pool, "checkin")
def _discard_if_changed(_: object, entry: ConnectionPoolEntry) -> None:
    if entry.info.pop(_IS_CHANGED, False):
        entry.invalidate(soft=True)


def _notes(session: Session) -> _Notes:
    notes: _Notes = session.info.setdefault(_NOTES, _Notes())
    return notes


@event.listens_for(Session, "before_commit")
def _refuse_early_commit(session: Session) -> None:
    if is_the_activitys(session) and not session.in_nested_transaction():
        raise TenutoError(
            "A transactional activity is committed with its result, when it returns. "
            "Use session.flush() in place of commit()."
        )


@event.listens_for(Session, "before_commit")
def _refuse_rows_elsewhere(session: Session) -> None:
    notes = session.info.get(_NOTES)
    if not (notes and notes.calls) or notes.is_an_attempts or session.in_nested_transaction():
        return
    session.flush()
    first, written = notes.calls[0], list(SessionWrites.of(session).engines)
    if written and all(each.pool is not first.connection.engine.pool for each in written):
        raise TenutoError(
            f"{first.call.site}, makes an outbox call in a session whose rows are in "
            f"{written[0].url.database!r}. The outbox is in another database, and the two can't "
            f"commit together. {_MOVE_THE_SETTING} Or make the call after the commit."
        )


@event.listens_for(Session, "after_commit")
def _send(session: Session) -> None:
    if _NOTES in session.info and not session.in_nested_transaction():
        notes = session.info.pop(_NOTES)
        for each in notes.calls:
            each.dismiss()
            each.after_commit()


@event.listens_for(Session, "after_rollback")
def _forget(session: Session) -> None:
    undone = session.get_nested_transaction()
    calls = session.info[_NOTES].calls if _NOTES in session.info else []
    for each in list(calls):
        if is_within(each.transaction, undone):
            each.dismiss()
            calls.remove(each)


@event.listens_for(Engine, "handle_error")
def _note_a_disconnect(context: ExceptionContext) -> None:
    """A rollback that fails is not announced, and would look like a close without one."""
    if context.is_disconnect and context.connection is not None:
        _disconnected.add(context.connection)


@event.listens_for(Session, "after_transaction_end")
def _refuse_loss(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is not None or not (notes := session.info.pop(_NOTES, None)):
        return
    for each in notes.calls:
        each.dismiss()
    if isinstance(request := unit_of_work.get(), RequestValues) and request.has_failed:
        return
    for each in notes.calls:
        # An exception undoes the whole request, and a connection of the app's may yet commit.
        has_raised = (notes.closed_by or sys.exception()) not in (None, each.handling)
        if not (has_raised or each.connection in _disconnected or each.connection.in_transaction()):
            raise hazards.lost(each.call)


@event.listens_for(Engine, "before_cursor_execute")
def _guard_the_attempt(connection: Connection, cursor: object, sql: str, *rest: object) -> None:
    own, engine = activity_session.get(), connection.engine
    if not (own and is_the_activitys(own)):
        return
    rules: AttemptRules = own.info[_ATTEMPT]
    is_same = engine.pool is rules.engine.pool
    holder = ConnectionWrites.of(connection).holder
    if not (is_same and holder and (session := holder.session()) and session.info is own.info):
        name = engine.url.database or ""
        short_name = rules.bind_keys.get(engine) or PurePath(name).stem
        fix = "Write through current_session()." if is_same else _MOVE_THE_SETTING
        rules.guard.check(sql, (name, short_name), fix)
