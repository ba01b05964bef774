"""SQLAlchemy as a store."""

import asyncio
import functools
import pkgutil
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy import Connection, Engine, QueuePool, exc, text
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session
from sqlalchemy.util import greenlet_spawn

from tenuto._base.errors import ConfigurationError, TenutoError
from tenuto._base.off_the_loop import off_the_loop
from tenuto._database import alchemy_sessions
from tenuto._database.alchemy_async import OnItsLoop, in_turn, is_async_transaction
from tenuto._database.alchemy_autocommit import Autocommit
from tenuto._database.alchemy_sessions import AttemptRules, activity_session, as_the_activitys
from tenuto._database.alchemy_writes import ConnectionWrites, SessionWrites, is_in_autocommit
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.dialects import DIALECTS, Execute, Rows
from tenuto._database.hazards import OutboxCall, WriteGuard
from tenuto._database.open_writes import Writes
from tenuto._database.stores import Databases, Store, Transaction, Within, dialect_for

_statement = functools.lru_cache(maxsize=512)(text)


class AlchemyDatabases(Databases):
    def __init__(self, database: Any, scoped: Any, binds: Mapping[Any, Any]) -> None:
        """`scoped` is the app's global scoped session, such as Flask-SQLAlchemy's."""
        factory = getattr(database, "session_factory", database)
        engine = getattr(factory, "kw", {}).get("bind", database)
        if not isinstance(engine, Engine | AsyncEngine):
            raise ConfigurationError(
                "database must be a SQLAlchemy engine, or a session factory bound to one, "
                f"and is a {type(database).__name__}."
            )
        self._is_async = isinstance(engine, AsyncEngine)
        self._scoped = scoped
        self._bind_keys = {bind: key for key, bind in binds.items()}
        self._store = _AlchemyStore(engine)
        self._autocommit = Autocommit(self._store, _AlchemyStore(engine, has_own_pool=True))
        self._new_session: Any = scoped or database
        if self._new_session is engine:
            self._new_session = functools.partial(_session_class(self._is_async), engine)

    def stores(self) -> list[Store]:
        return [self._store] if Store.supports(self._store.vendor) else []

    def store(self, using: str | None) -> Store:
        self._store.require_support()
        if using:
            raise ConfigurationError("using= is for Django. SQLAlchemy uses the database setting.")
        return self._store

    def join(self, session: object, using: str | None) -> Transaction:
        if not isinstance(session, Writes):
            return _AlchemyTransaction(self._session(session, using, Session), self._store)
        if not is_async_transaction(session):
            return self._transaction_of(session)
        if not (session.loop and session.loop.is_running()):
            raise TenutoError(
                "An async session or connection has uncommitted writes, and its event loop is not "
                "running. Use `await activity.aenqueue(...)`, or `with tenuto.send_now():`."
            )
        return OnItsLoop(self.ajoin(session, None), session.loop, self._store)

    def ajoin(self, session: object, using: str | None) -> Within:
        if isinstance(writes := session, Writes):
            return in_turn(
                writes, lambda work: greenlet_spawn(lambda: work(self._transaction_of(writes)))
            )
        joined = self._session(session, using, AsyncSession)
        return in_turn(
            SessionWrites.of(joined.sync_session),
            lambda work: joined.run_sync(lambda own: work(_AlchemyTransaction(own, self._store))),
        )

    def autocommit(self, *, is_lasting: bool) -> Transaction:
        self._store.require_support()
        return self._autocommit if is_lasting else Autocommit(self._store)

    def holding(self, writes: Writes) -> tuple[object, str | None] | None:
        is_ours = isinstance(writes, SessionWrites | ConnectionWrites)
        return (writes, None) if is_ours and Store.supports(self._store.vendor) else None

    def joinable(self) -> tuple[object, str | None] | None:
        session = activity_session.get()
        return (session, None) if session and alchemy_sessions.is_the_activitys(session) else None

    def check_activity(self, using: str | None, others: Sequence[str], *, is_async: bool) -> None:
        super().check_activity(using, others, is_async=is_async)
        if is_async != self._is_async:
            raise ConfigurationError(
                f"The database setting is {'async' if self._is_async else 'blocking'}, so make it "
                f"{'an `async def`' if self._is_async else 'a `def`'}."
            )

    @contextmanager
    def begin(self, using: str | None, seconds: float, guard: WriteGuard) -> Iterator[Transaction]:
        rules = AttemptRules(self._store.blocking_engine, guard, self._bind_keys)
        with self._new_session() as session:
            with self._prepared(session, seconds), as_the_activitys(session, rules):
                yield self.join(session, None)
            session.commit()

    @asynccontextmanager
    async def abegin(
        self, using: str | None, seconds: float, guard: WriteGuard
    ) -> AsyncIterator[Within]:
        rules = AttemptRules(self._store.blocking_engine, guard, self._bind_keys)
        async with self._new_session() as session:
            prepared = self._prepared(session.sync_session, seconds)
            async with off_the_loop(prepared, lambda work: session.run_sync(lambda _: work())):
                with as_the_activitys(session, rules):
                    yield self.ajoin(session, None)
            await session.commit()

    @contextmanager
    def _prepared(self, session: Session, seconds: float) -> Iterator[None]:
        """Limit an attempt's lock waits until just before its commit releases the connection."""
        _refuse_autocommit(session)
        connection = session.connection()
        execute = functools.partial(_execute, connection, self._store)
        try:
            with (
                alchemy_sessions.discarded_if_given_back(connection),
                self._store.limiting_waits(execute, seconds, nullcontext()),
            ):
                yield
        except BaseException:
            with suppress(exc.DBAPIError):  # The server may have ended it already.
                session.rollback()
            raise

    def _transaction_of(self, writes: Any) -> Transaction:
        if isinstance(writes, ConnectionWrites):
            return _ConnectionTransaction(writes, self._store)
        return _AlchemyTransaction(writes.session(), self._store)

    def _session(self, given: Any, using: str | None, kind: type) -> Any:
        self._store.require_support()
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
        "Run tenuto.sqlalchemy.metadata.create_all(engine). With Alembic or Flask-Migrate, call "
        "tenuto.sqlalchemy.add_tables(db.metadata) beside your models, and make a migration."
    )

    def __init__(self, engine: Engine | AsyncEngine, *, has_own_pool: bool = False) -> None:
        self.engine, self._has_own_pool = engine, has_own_pool
        self.blocking_engine = engine if isinstance(engine, Engine) else engine.sync_engine
        self.vendor = engine.dialect.name
        self._same_database = weakref.WeakSet([self.blocking_engine])

    def require_same_database(self, connection: Connection) -> None:
        """Raise unless the connection is to this store's database. URLs alone can't prove that."""
        engine = connection.engine
        if engine in self._same_database:
            return
        if engine.pool is not self.blocking_engine.pool and not self._has_identity_of(connection):
            raise ConfigurationError(
                f"This session is on another database ({engine.url}) than the database setting "
                f"({self.engine.url}), where no relay would find its requests. Point both at one "
                "database, in tests too."
            )
        self._same_database.add(engine)

    def _has_identity_of(self, connection: Connection) -> bool:
        if type(DIALECTS.get(connection.dialect.name)) is not type(dialect_for(self)):
            return False
        with connect_with_deadline(self) as execute:
            own = execute(dialect_for(self).identity, {})
        return own == _execute(connection, self, dialect_for(self).identity, {})

    @contextmanager
    def connect(self) -> Iterator[Execute]:
        engine = self.engine
        if isinstance(engine, Engine):
            # Other pools have no limit, or hold an in-memory database.
            is_apart = self._has_own_pool and isinstance(engine.pool, QueuePool)
            blocking = _with_a_new_pool(engine) if is_apart else engine

            def execute(sql: str, parameters: Mapping[str, object]) -> Rows:
                with blocking.begin() as connection:
                    return _execute(connection, self, sql, parameters)

            try:
                yield execute
            finally:
                if is_apart:
                    blocking.dispose()
            return

        # An async engine's connections belong to the app's loop, so this thread has its own pool.
        own = AsyncEngine(_with_a_new_pool(engine.sync_engine))

        async def aexecute(sql: str, parameters: Mapping[str, object]) -> Rows:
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
        self._require_same_database = store.require_same_database
        if is_in_autocommit(session.connection()):
            raise ConfigurationError(
                "This session is in AUTOCOMMIT, so a rollback wouldn't undo its outbox call. Use a "
                "session with another isolation_level, or make a direct call."
            )

    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows:
        connection = self._session.connection()
        self._require_same_database(connection)  # Only now: `in_tests` writes no row.
        return _execute(connection, self.store, sql, parameters)

    def lend(self, work: Callable[[], None]) -> None:
        token = alchemy_sessions.lent_session.set(self._session)
        try:
            work()
        finally:
            alchemy_sessions.lent_session.reset(token)

    def flush(self) -> None:
        self._session.flush()

    def follow(self, call: OutboxCall, after_commit: Callable[[], None]) -> None:
        alchemy_sessions.follow(self._session, call, after_commit)


class _ConnectionTransaction(Transaction):
    def __init__(self, writes: ConnectionWrites, store: _AlchemyStore) -> None:
        self.store = self._store = store
        self._writes = writes

    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows:
        connection = self._writes.connection()
        assert connection
        self._store.require_same_database(connection)
        return _execute(connection, self.store, sql, parameters)

    def follow(self, call: OutboxCall, after_commit: Callable[[], None]) -> None:
        # SQLAlchemy's event precedes the commit. If that is too early, a relay sends the row.
        self._writes.at_commit.append(after_commit)


def _with_a_new_pool(engine: Engine) -> Engine:
    return Engine(engine.pool.recreate(), engine.dialect, engine.url)


def _session_class(is_async: bool) -> type[Session | AsyncSession]:
    """The session class to use: SQLModel's subclass, which adds `exec`, if that is imported."""
    if "sqlmodel" in sys.modules:
        name = "ext.asyncio.session:AsyncSession" if is_async else "orm.session:Session"
        return pkgutil.resolve_name(f"sqlmodel.{name}")  # type: ignore[no-any-return]
    return AsyncSession if is_async else Session


def _execute(
    connection: Connection, store: Store, sql: str, parameters: Mapping[str, object]
) -> Rows:
    try:
        result = connection.execute(_statement(sql), parameters)
    except exc.DBAPIError as error:
        store.explain(error)
        raise
    return result.all() if result.returns_rows else [()] * result.rowcount


def _refuse_autocommit(session: Session) -> None:
    if is_in_autocommit(session.connection()):
        raise ConfigurationError(
            "A transactional activity needs a transaction, and the database setting's engine is "
            "in AUTOCOMMIT. Give it one with another isolation_level."
        )
