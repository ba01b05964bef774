"""Django's ORM as a store."""

import functools
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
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

from tenuto import ConfigurationError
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
from tenuto._worker.threads import off_the_loop

_activity_alias: ContextVar[str] = ContextVar("tenuto_alias", default=DEFAULT_DB_ALIAS)


class DjangoDatabases(Databases):
    def stores(self) -> list[Store]:
        aliases = sorted(connections, key=lambda alias: alias != DEFAULT_DB_ALIAS)
        return [_Alias(alias) for alias in aliases if _may_have_tables(alias)]

    def join(self, session: object, using: str | None) -> Transaction:
        if session is not None:
            raise TypeError('Django has no session. To pick a database: outbox(using="alias").')
        alias = using or _activity_alias.get()
        self.check_activity(alias, is_async=False)
        return _Alias(alias)

    def ajoin(self, session: object, using: str | None) -> Within:
        return sync_to_async(lambda work: work(self.join(session, using)))

    def check_activity(self, using: str | None, *, is_async: bool) -> None:
        alias = using or DEFAULT_DB_ALIAS
        if alias not in connections:
            raise ConfigurationError(f"DATABASES has no alias {alias!r}.")
        require_dialect(connections[alias].vendor)
        if not _may_have_tables(alias):
            raise ConfigurationError(
                f"The database {alias!r} is a mirror, or a router keeps the app 'tenuto' out of it."
            )

    @contextmanager
    def begin(self, using: str | None) -> Iterator[Transaction]:
        _activity_alias.set(using or DEFAULT_DB_ALIAS)
        with transaction.atomic(using):
            yield self.join(None, using)

    @asynccontextmanager
    async def abegin(self, using: str | None) -> AsyncIterator[Within]:
        # The attempt has a thread of its own, so all its queries run in this transaction.
        async with off_the_loop(self.begin(using), lambda call, *args: sync_to_async(call)(*args)):
            yield self.ajoin(None, using)


class _Alias(Store, Transaction):
    """Django keeps a connection for each thread, so one object serves as both."""

    def __init__(self, alias: str) -> None:
        self.name = alias
        self.dialect = connections[alias].vendor
        self.store = self
        option = "" if alias == DEFAULT_DB_ALIAS else f" --database {alias}"
        self.how_to_create = f"Run `manage.py migrate{option}`."

    def execute(self, sql: str, parameters: Mapping[str, Any]) -> Rows:
        try:
            with connections[self.name].cursor() as cursor:
                cursor.execute(_in_djangos_style(sql), parameters)
                return cursor.fetchall() if cursor.description else []
        except DatabaseError as error:
            explain(error, self)
            raise

    def after_commit(self, callback: Callable[[], None]) -> None:
        transaction.on_commit(callback, self.name, robust=True)

    @contextmanager
    def connect(self) -> Iterator[Execute]:
        connection = connections[self.name]
        is_borrowed = connection.connection is not None  # As in the admin, or a command.

        def execute(sql: str, parameters: Mapping[str, Any]) -> Rows:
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
