"""Django's ORM as a store."""

import functools
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

from asgiref.sync import sync_to_async
from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    InterfaceError,
    connections,
    router,
    transaction,
)
from temporalio import activity

from tenuto import ConfigurationError
from tenuto._database import hazards
from tenuto._database.dialects import DIALECTS, Execute, Rows, dialect_of
from tenuto._database.stores import Databases, Store, Transaction, Within, explain
from tenuto._off_the_loop import off_the_loop
from tenuto_django._private import has_own_transaction

_activity_alias: ContextVar[str] = ContextVar("tenuto_alias", default=DEFAULT_DB_ALIAS)


class DjangoDatabases(Databases):
    def stores(self) -> list[Store]:
        aliases = sorted(connections, key=lambda alias: alias != DEFAULT_DB_ALIAS)
        return [_Alias(alias) for alias in aliases if _may_have_tables(alias)]

    def join(self, session: object, using: str | None) -> Transaction:
        if session is not None:
            raise TypeError('Django has no session. To pick a database: outbox(using="alias").')
        return self.store(using or _activity_alias.get())

    def ajoin(self, session: object, using: str | None) -> Within:
        return sync_to_async(lambda work: work(self.join(session, using)))

    def store(self, using: str | None) -> "_Alias":
        alias = using or DEFAULT_DB_ALIAS
        if alias not in connections:
            raise ConfigurationError(f"DATABASES has no alias {alias!r}.")
        dialect_of(connections[alias].vendor)
        if not _may_have_tables(alias):
            raise ConfigurationError(
                f"The database {alias!r} is a mirror, or a router keeps the app 'tenuto' out of it."
            )
        return _Alias(alias)

    @contextmanager
    def begin(self, using: str | None, seconds: float) -> Iterator[Transaction]:
        own = self.store(using)
        connection = connections[own.name]
        _activity_alias.set(own.name)
        is_outermost = not connection.in_atomic_block  # Else it is a test's, which must live on.
        with ExitStack() as stack:
            stack.enter_context(_noticing_writes_beside(own.name))
            if is_outermost:
                stack.enter_context(_autocommit(connection))
                stack.enter_context(own.dialect.limit_connection(own.execute, seconds))
            stack.enter_context(transaction.atomic(own.name))
            if is_outermost:
                own.dialect.limit_transaction(own.execute, seconds)
            yield own

    @asynccontextmanager
    async def abegin(self, using: str | None, seconds: float) -> AsyncIterator[Within]:
        # The attempt has a thread of its own, so all its queries run in this transaction.
        begin = self.begin(using, seconds)
        async with off_the_loop(begin, lambda call, *args: sync_to_async(call)(*args)):
            yield self.ajoin(None, using)


class _Alias(Store, Transaction):
    """Django keeps a connection for each thread, so one object serves as both."""

    def __init__(self, alias: str) -> None:
        self.name = alias
        self.vendor = connections[alias].vendor
        self.store = self
        option = "" if alias == DEFAULT_DB_ALIAS else f" --database {alias}"
        self.how_to_create = f"Run `manage.py migrate{option}`."

    @property
    def is_connected(self) -> bool:
        return connections[self.name].connection is not None

    def execute(self, sql: str, parameters: Mapping[str, Any]) -> Rows:
        try:
            with connections[self.name].cursor() as cursor:
                cursor.execute(_in_djangos_style(sql), parameters)
                return list(cursor.fetchall()) if cursor.description else [()] * cursor.rowcount
        except DatabaseError as error:
            explain(error, self)
            raise

    def follow(self, call: hazards.OutboxCall, after_commit: Callable[[], None]) -> None:
        own = connections[self.name]
        if not (own.in_atomic_block or own.get_autocommit()):
            return  # Django can't tell when the app commits by hand. A worker's relay sends it.
        transaction.on_commit(after_commit, self.name, robust=True)
        for other in () if has_own_transaction(own) else connections.all(initialized_only=True):
            if has_own_transaction(other):
                hazards.warn_of_transaction_elsewhere(
                    call.site, repr(other.alias), f'Use outbox(using="{other.alias}").'
                )

    @contextmanager
    def connect(self) -> Iterator[Execute]:
        connection = connections[self.name]
        is_borrowed = self.is_connected

        def execute(sql: str, parameters: Mapping[str, object]) -> Rows:
            try:
                rows = self.execute(sql, parameters)
                if not (is_borrowed or connection.get_autocommit()):
                    connection.commit()
                return rows
            except (DatabaseError, InterfaceError):
                if not is_borrowed:
                    connection.close()  # The next statement connects again.
                raise

        try:
            yield execute
        finally:
            if not is_borrowed:
                connection.close()


@contextmanager
def _autocommit(connection: Any) -> Iterator[None]:
    """With the setting AUTOCOMMIT off, `atomic` would never commit."""
    if connection.get_autocommit():
        yield
        return
    connection.commit()
    connection.set_autocommit(True)
    try:
        yield
    finally:
        connection.close()


@contextmanager
def _noticing_writes_beside(own: str) -> Iterator[None]:
    name = activity.info().activity_type

    def notice(execute: Callable[..., Any], sql: str, *details: Any) -> Any:
        if hazards.is_write(sql):
            alias = details[-1]["connection"].alias
            fix = f'If that is the write that matters, declare the activity with using="{alias}".'
            hazards.warn_of_write_elsewhere(name, f"the database {alias!r}", fix)
        return execute(sql, *details)

    with ExitStack() as stack:
        for alias in set(connections) - {own}:
            stack.enter_context(connections[alias].execute_wrapper(notice))
        yield


def _may_have_tables(alias: str) -> bool:
    connection = connections[alias]
    return (
        connection.vendor in DIALECTS
        and not connection.settings_dict["TEST"].get("MIRROR")
        and router.allow_migrate(alias, "tenuto", model_name="outboxrequest")
    )


@functools.lru_cache(maxsize=512)
def _in_djangos_style(sql: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", sql)
