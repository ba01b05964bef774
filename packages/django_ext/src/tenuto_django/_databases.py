"""Django's ORM as a store."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import (
    DEFAULT_DB_ALIAS,
    DatabaseError,
    InterfaceError,
    connections,
    router,
    transaction,
)
from django.db.backends.base.base import BaseDatabaseWrapper

from tenuto import ConfigurationError, TenutoError, ext
from tenuto_django._private import has_own_transaction, on_own_commit
from tenuto_django._writes import ConnectionWrites, has_writes

T = TypeVar("T")

_activity_alias: ContextVar[str | None] = ContextVar("tenuto_alias", default=None)


class DjangoDatabases(ext.Databases):
    def stores(self) -> list[ext.Store]:
        aliases = sorted(connections, key=lambda alias: alias != DEFAULT_DB_ALIAS)
        return [_Alias(alias) for alias in aliases if may_have_tables(alias)]

    def join(self, session: object, using: str | None) -> ext.Transaction:
        if session is not None:
            raise TypeError('Django has no session. To pick a database: outbox(using="alias").')
        _, in_use = self.joinable() or (None, _activity_alias.get())
        if using and in_use and not _has_transaction(connections[self.store(using).name]):
            raise TenutoError(
                f"The open transaction is on the database {in_use!r}, and its rollback wouldn't "
                f'undo a call in the outbox of {using!r}. Use outbox(using="{in_use}").'
            )
        return self.store(using or in_use)

    def autocommit(self, *, is_lasting: bool) -> ext.Transaction:
        alias = next(filter(may_have_tables, [DEFAULT_DB_ALIAS, *connections]), None)
        return _Alias(alias) if alias else self.store(None)

    def joinable(self) -> tuple[None, str] | None:
        used = connections.all(initialized_only=True)
        own = _activity_alias.get()
        order = {
            each.alias: (
                each.alias != own,
                not may_have_tables(each.alias),
                not has_writes(each),
                each.alias != DEFAULT_DB_ALIAS,
            )
            for each in used
            if _has_transaction(each)
        }
        return (None, min(order, key=order.__getitem__)) if order else None

    def holding(self, writes: ext.Writes) -> tuple[None, str] | None:
        is_ours = isinstance(writes, ConnectionWrites) and may_have_tables(writes.alias)
        return (None, writes.alias) if isinstance(writes, ConnectionWrites) and is_ours else None

    async def ajoinable(self) -> tuple[None, str] | None:
        return await self.call_blocking(self.joinable)

    async def call_blocking(self, work: Callable[[], T]) -> T:
        # A request or an attempt has a thread of its own, so all its queries share a connection.
        return await sync_to_async(work)()

    def store(self, using: str | None) -> "_Alias":
        alias = using or DEFAULT_DB_ALIAS
        if alias not in connections:
            raise ConfigurationError(f"DATABASES has no alias {alias!r}.")
        store = _Alias(alias)
        store.require_support()
        if not may_have_tables(alias):
            raise ConfigurationError(
                f"The database {alias!r} is a mirror, or a router keeps the app 'tenuto' out of "
                "it. Have the router's allow_migrate allow that app there, and run `migrate`."
            )
        return store

    def check_activity(self, using: str | None, others: Sequence[str], *, is_async: bool) -> None:
        super().check_activity(using, others, is_async=is_async)
        for alias in set(others).difference(connections):
            raise ConfigurationError(f"DATABASES has no alias {alias!r} for other_databases.")

    @contextmanager
    def begin(
        self, using: str | None, seconds: float, guard: ext.WriteGuard
    ) -> Iterator[ext.Transaction]:
        own = self.store(using)
        connection = connections[own.name]
        _activity_alias.set(own.name)
        atomic = transaction.atomic(own.name)
        with _guarding_the_others(own, guard):
            if connection.in_atomic_block:  # A test's transaction: no time limit may end it.
                with atomic:
                    yield own
            else:
                with _autocommit(connection), own.limiting_waits(own.execute, seconds, atomic):
                    yield own


class _Alias(ext.Store, ext.Transaction):
    """A database alias as both store and transaction, since each thread has its own connection."""

    def __init__(self, alias: str) -> None:
        self.name, connection = alias, connections[alias]
        self.vendor, self._schema = connection.vendor, _shared_schema(connection)
        self.store = self
        option = "" if alias == DEFAULT_DB_ALIAS else f" --database {alias}"
        self.how_to_create = (
            f"Run `manage.py migrate{option}`. If this call is in a migration, add "
            '("tenuto", "0002_bytes_on_mysql") to its dependencies.'
        )
        if self._schema:
            self.how_to_create = f"List tenuto_django in SHARED_APPS. {self.how_to_create}"

    @property
    def is_connected(self) -> bool:
        return connections[self.name].connection is not None

    def execute(self, sql: str, parameters: Mapping[str, Any]) -> Sequence[Sequence[object]]:
        try:
            with connections[self.name].cursor() as cursor:
                cursor.execute(_in_djangos_style(sql, self._schema), parameters)
                return list(cursor.fetchall()) if cursor.description else [()] * cursor.rowcount
        except DatabaseError as error:
            self.explain(error)
            raise

    def follow(self, call: ext.OutboxCall, after_commit: Callable[[], None]) -> None:
        own = connections[self.name]
        if not (own.in_atomic_block or own.get_autocommit()):
            return  # Django can't tell when the app commits by hand. A worker's relay sends it.
        own.on_commit(after_commit, robust=True)

    def follow_in_a_test(self, call: ext.OutboxCall, after_commit: Callable[[], None]) -> None:
        on_own_commit(connections[self.name], after_commit)

    @contextmanager
    def connect(self) -> Iterator[ext.Execute]:
        connection = connections[self.name]
        is_borrowed = self.is_connected

        def execute(sql: str, parameters: Mapping[str, object]) -> Sequence[Sequence[object]]:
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


def _has_transaction(connection: BaseDatabaseWrapper) -> bool:
    return has_own_transaction(connection) or has_writes(connection)


@contextmanager
def _autocommit(connection: BaseDatabaseWrapper) -> Iterator[None]:
    """Turn autocommit on, since with the setting AUTOCOMMIT off `atomic` would never commit."""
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
def _guarding_the_others(own: _Alias, guard: ext.WriteGuard) -> Iterator[None]:
    def check(execute: Callable[..., object], sql: str, *details: Any) -> object:
        alias = details[-1]["connection"].alias
        fix = f'If that is the write that matters, declare the activity with using="{alias}".'
        guard.check(sql, [alias], fix)
        return execute(sql, *details)

    with ExitStack() as stack:
        for alias in set(connections) - {own.name}:
            stack.enter_context(connections[alias].execute_wrapper(check))
        yield


def may_have_tables(alias: str) -> bool:
    connection = connections[alias]
    return bool(
        ext.Store.supports(connection.vendor)
        and not connection.settings_dict["TEST"].get("MIRROR")
        # The router of django-tenants answers for the schema of the moment.
        and (
            _shared_schema(connection)
            or router.allow_migrate(alias, "tenuto", model_name="outboxrequest")
        )
    )


def _shared_schema(connection: BaseDatabaseWrapper) -> str | None:
    """The schema of django-tenants where every tenant's rows go, so that a relay finds them."""
    if hasattr(connection, "set_schema_to_public"):
        return str(getattr(settings, "PUBLIC_SCHEMA_NAME", "public"))
    return None


@functools.lru_cache(maxsize=512)
def _in_djangos_style(sql: str, schema: str | None) -> str:
    if schema:
        sql = re.sub(r"\btenuto_(outbox|result)\b", rf'"{schema}".\g<0>', sql)
    return re.sub(r":(\w+)", r"%(\1)s", sql)
