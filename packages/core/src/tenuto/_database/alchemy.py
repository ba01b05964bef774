"""SQLAlchemy as a store."""

import asyncio
import functools
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

from sqlalchemy import Connection, Engine, event, exc, text
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, SessionTransaction, scoped_session
from temporalio import activity

from tenuto._database.stores import (
    DIALECTS,
    Databases,
    Execute,
    Rows,
    Store,
    Transaction,
    Within,
    explain,
    require_dialect,
)
from tenuto._errors import ConfigurationError, TenutoError

logger = logging.getLogger("tenuto.activity")

activity_session: ContextVar[Any] = ContextVar("tenuto_session", default=None)

_CALLBACKS = "tenuto.callbacks"
_IS_ACTIVITYS = "tenuto.transactional"
_statement = functools.lru_cache(maxsize=512)(text)


class AlchemyDatabases(Databases):
    def __init__(self, database: Any, scoped: Any) -> None:
        """`scoped` is a session that the app reaches by itself, as Flask-SQLAlchemy's."""
        factory = getattr(database, "session_factory", database)
        engine = getattr(factory, "kw", {}).get("bind", database)
        if not isinstance(engine, Engine | AsyncEngine):
            raise ConfigurationError(
                "database must be a SQLAlchemy engine, or a session factory bound to one, "
                f"and is a {type(database).__name__}."
            )
        self._is_async = isinstance(engine, AsyncEngine)
        self._scoped = scoped
        self._store = _AlchemyStore(engine)
        self._new_session: Any = scoped or database
        if self._new_session is engine:
            self._new_session = functools.partial(
                AsyncSession if self._is_async else Session, engine
            )

    def stores(self) -> list[Store]:
        return [self._store] if self._store.dialect in DIALECTS else []

    def join(self, session: object, using: str | None) -> Transaction:
        return _AlchemyTransaction(self._session(session, using, Session), self._store)

    def ajoin(self, session: object, using: str | None) -> Within:
        joined = self._session(session, using, AsyncSession)
        return lambda work: joined.run_sync(lambda own: work(_AlchemyTransaction(own, self._store)))

    def check_activity(self, using: str | None, *, is_async: bool) -> None:
        require_dialect(self._store.dialect)
        if using:
            raise ConfigurationError("using= is for Django. SQLAlchemy uses the database setting.")
        if is_async != self._is_async:
            raise ConfigurationError(
                f"The database setting is {'async' if self._is_async else 'blocking'}, so make it "
                f"{'an `async def`' if self._is_async else 'a `def`'}."
            )

    @contextmanager
    def begin(self, using: str | None) -> Iterator[Transaction]:
        with self._new_session() as session:
            _refuse_autocommit(session)
            with _as_the_activitys(session):
                yield self.join(session, None)
            session.commit()

    @asynccontextmanager
    async def abegin(self, using: str | None) -> AsyncIterator[Within]:
        async with self._new_session() as session:
            await session.run_sync(_refuse_autocommit)
            with _as_the_activitys(session):
                yield self.ajoin(session, None)
            await session.commit()

    def _session(self, given: Any, using: str | None, kind: type) -> Any:
        require_dialect(self._store.dialect)
        if using:
            raise TypeError("using= is for Django. Pass SQLAlchemy's session: outbox(session).")
        session = given or activity_session.get() or self._scoped
        if isinstance(session, scoped_session | async_scoped_session):
            session = session()
        if not isinstance(session, kind):
            raise TypeError(
                "Pass the session whose commit should send the request: outbox(session) for a "
                f"Session, aoutbox(session) for an AsyncSession. This is {type(session).__name__}."
            )
        return session


class _AlchemyStore(Store):
    name = "default"
    how_to_create = (
        "Run tenuto.sqlalchemy.metadata.create_all(engine), or give that metadata to Alembic."
    )

    def __init__(self, engine: Engine | AsyncEngine) -> None:
        self.engine = engine
        self.dialect = engine.dialect.name

    @contextmanager
    def connect(self) -> Iterator[Execute]:
        engine = self.engine
        if isinstance(engine, Engine):

            def execute(sql: str, parameters: Mapping[str, Any]) -> Rows:
                with engine.begin() as connection:
                    return _execute(connection, self, sql, parameters)

            yield execute
            return

        # An async engine's connections belong to the app's loop, so this thread has its own pool.
        own = AsyncEngine(Engine(engine.pool.recreate(), engine.dialect, engine.url))

        async def aexecute(sql: str, parameters: Mapping[str, Any]) -> Rows:
            async with own.begin() as connection:
                return await connection.run_sync(_execute, self, sql, parameters)

        with asyncio.Runner() as runner:
            try:
                yield lambda sql, parameters: runner.run(aexecute(sql, parameters))
            finally:
                runner.run(own.dispose())


class _AlchemyTransaction(Transaction):
    def __init__(self, session: Session, store: _AlchemyStore) -> None:
        self.store = store
        self._session = session
        self._connection = session.connection()
        if self._connection.engine.url.database != store.engine.url.database:
            raise ConfigurationError(
                "This session is on another database than the database setting, where no relay "
                "would find its requests."
            )

    def execute(self, sql: str, parameters: Mapping[str, Any]) -> Rows:
        return _execute(self._session.connection(), self.store, sql, parameters)

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._session.info.setdefault(_CALLBACKS, []).append(callback)


def _execute(connection: Connection, store: Store, sql: str, parameters: Mapping[str, Any]) -> Rows:
    try:
        result = connection.execute(_statement(sql), parameters)
    except exc.DBAPIError as error:
        explain(error, store)
        raise
    return result.all() if result.returns_rows else []


def _refuse_autocommit(session: Session) -> None:
    connection = session.connection()
    driver: Any = connection.connection
    # SQLAlchemy's recipe for savepoints on SQLite sets autocommit, and then sends its own BEGIN.
    has_begun = getattr(driver.driver_connection, "in_transaction", False)
    if not has_begun and connection.dialect.detect_autocommit_setting(driver.dbapi_connection):
        raise ConfigurationError(
            "A transactional activity needs a transaction, and the database setting's engine is "
            "in AUTOCOMMIT. Give it one with another isolation_level."
        )


@contextmanager
def _as_the_activitys(session: Session | AsyncSession) -> Iterator[None]:
    activity_session.set(session)
    session.info[_IS_ACTIVITYS] = True
    try:
        yield
    finally:
        del session.info[_IS_ACTIVITYS]


@event.listens_for(Session, "before_commit")
def _refuse_early_commit(session: Session) -> None:
    if _IS_ACTIVITYS in session.info and not session.in_nested_transaction():
        raise TenutoError(
            "A transactional activity is committed with its result, when it returns. "
            "Use session.flush() in place of commit()."
        )


@event.listens_for(Session, "after_transaction_end")
def _run_callbacks(session: Session, transaction: SessionTransaction) -> None:
    # Not `after_commit`, which a savepoint fires too.
    if transaction.parent is None:
        for callback in session.info.pop(_CALLBACKS, ()):
            callback()


@event.listens_for(Session, "after_begin")
def _notice_another_session(
    session: Session, _: SessionTransaction, connection: Connection
) -> None:
    own = activity_session.get()
    own = getattr(own, "sync_session", own)
    is_another = own is not None and own is not session and _IS_ACTIVITYS in own.info
    if is_another and own.get_bind() is connection.engine:
        _warn_of_another_session(activity.info().activity_type)


@functools.cache
def _warn_of_another_session(name: str) -> None:
    logger.warning(
        "The transactional activity %s uses a session of its own, whose writes can happen more "
        "than once. Use current_session() from tenuto.sqlalchemy, also as its dependency.",
        name,
    )
