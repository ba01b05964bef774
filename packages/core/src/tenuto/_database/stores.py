"""What Django's ORM and SQLAlchemy each provide."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeAlias

from tenuto._errors import ConfigurationError
from tenuto._extras import require
from tenuto._settings.fields import import_setting

Rows: TypeAlias = Sequence[Sequence[Any]]
Execute: TypeAlias = Callable[[str, Mapping[str, Any]], Rows]
"""Runs one statement, whose parameters are written `:name`."""

DIALECTS = ("postgresql", "sqlite")


class MissingTablesError(ConfigurationError):
    pass


def explain(error: Exception, store: "Store") -> None:
    """Raise something clearer if the error is for want of Tenuto's tables."""
    text = str(error).partition("\n")[0]
    if "tenuto_" in text and ("no such table" in text or "does not exist" in text):
        raise MissingTablesError(
            f"Tenuto's tables are not in the database {store.name!r}. {store.how_to_create}"
        ) from error


def require_dialect(dialect: str) -> str:
    if dialect not in DIALECTS:
        raise ConfigurationError(f"Tenuto's tables need PostgreSQL or SQLite, not {dialect}.")
    return dialect


class Store(ABC):
    """One database."""

    name: str
    dialect: str
    how_to_create: str

    @abstractmethod
    def connect(self) -> AbstractContextManager[Execute]:
        """For one thread, outside of the app's transactions. Each statement commits at once."""


class Transaction(ABC):
    """The app's own."""

    store: Store

    @abstractmethod
    def execute(self, sql: str, parameters: Mapping[str, Any]) -> Rows: ...

    @abstractmethod
    def after_commit(self, callback: Callable[[], None]) -> None:
        """It may be called after a rollback too."""


Within: TypeAlias = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]
"""Runs blocking code in an async caller's transaction."""


class Databases(ABC):
    @abstractmethod
    def stores(self) -> list[Store]:
        """All that may hold Tenuto's tables, the default one first."""

    @abstractmethod
    def join(self, session: object, using: str | None) -> Transaction: ...

    @abstractmethod
    def ajoin(self, session: object, using: str | None) -> Within: ...

    @abstractmethod
    def check_activity(self, using: str | None, *, is_async: bool) -> None:
        """Raise ConfigurationError if such an activity can't have a transaction."""

    @abstractmethod
    def begin(self, using: str | None) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def abegin(self, using: str | None) -> AbstractAsyncContextManager[Within]: ...


def sqlalchemy_databases(setting: object, scoped_session: object = None) -> Databases:
    require("sqlalchemy", extra="sqlalchemy")
    from tenuto._database.alchemy import AlchemyDatabases

    return AlchemyDatabases(import_setting(setting, "database"), scoped_session)
