"""What Django's ORM and SQLAlchemy each provide."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeAlias

from tenuto._database.dialects import Dialect, Execute, Rows, dialect_of
from tenuto._database.hazards import OutboxCall
from tenuto._errors import ConfigurationError
from tenuto._extras import require
from tenuto._settings.fields import import_setting

_NO_SUCH_TABLE = re.compile(r"no such table|does not exist|doesn't exist")


class MissingTablesError(ConfigurationError):
    pass


def explain(error: Exception, store: "Store") -> None:
    """Raise something clearer if the error is for want of Tenuto's tables."""
    text = str(error).partition("\n")[0]
    if re.search("tenuto_(outbox|result)", text) and _NO_SUCH_TABLE.search(text):
        raise MissingTablesError(
            f"Tenuto's tables are not in the database {store.name!r}. {store.how_to_create}"
        ) from error


class Store(ABC):
    """One database."""

    name: str
    vendor: str
    how_to_create: str

    @property
    def dialect(self) -> Dialect:
        return dialect_of(self.vendor)

    @property
    def is_connected(self) -> bool:
        """Whether this thread has a connection of the app's, which `connect` would borrow."""
        return False

    @abstractmethod
    def connect(self) -> AbstractContextManager[Execute]:
        """For one thread, outside of the app's transactions. Each statement commits at once."""


class Transaction(ABC):
    """The app's own."""

    store: Store

    @abstractmethod
    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows: ...

    def flush(self) -> None:  # noqa: B027
        """Write what the ORM would leave until the commit."""

    @abstractmethod
    def follow(self, call: OutboxCall, after_commit: Callable[[], None]) -> None:
        """See to a row that has just been written, and warn if it won't go with the app's."""


Within: TypeAlias = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]
"""Runs blocking code in an async caller's transaction."""


class Databases(ABC):
    @abstractmethod
    def stores(self) -> list[Store]:
        """All that may hold Tenuto's tables, the default one first."""

    @abstractmethod
    def store(self, using: str | None) -> Store:
        """Raises ConfigurationError if that database can't hold them."""

    @abstractmethod
    def join(self, session: object, using: str | None) -> Transaction: ...

    @abstractmethod
    def ajoin(self, session: object, using: str | None) -> Within: ...

    def check_activity(self, using: str | None, *, is_async: bool) -> None:
        """Raise ConfigurationError if such an activity can't have a transaction."""
        self.store(using)

    @abstractmethod
    def begin(self, using: str | None, seconds: float) -> AbstractContextManager[Transaction]:
        """An attempt's transaction, which waits for no lock longer than `seconds`."""

    @abstractmethod
    def abegin(self, using: str | None, seconds: float) -> AbstractAsyncContextManager[Within]: ...


def sqlalchemy_databases(setting: object, scoped_session: object = None) -> Databases:
    require("sqlalchemy", extra="sqlalchemy")
    from tenuto._database.alchemy import AlchemyDatabases

    return AlchemyDatabases(import_setting(setting, "database"), scoped_session)
