"""What an ORM provides. The core has all the SQL, and an ORM only runs it."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from typing import Protocol, TypeVar

from tenuto._base.errors import ConfigurationError
from tenuto._base.off_the_loop import off_the_loop
from tenuto._database import hazards
from tenuto._database.dialects import DIALECTS, Dialect, Execute, Rows, dialect_of
from tenuto._database.open_writes import Writes
from tenuto._database.session_state import changes_the_connection

T = TypeVar("T")

_NO_SUCH_TABLE = re.compile(r"no such table|does not exist|doesn't exist")


class MissingTablesError(ConfigurationError):
    pass


class Store(ABC):
    """One database that can hold Tenuto's tables."""

    name: str
    """The database's name in messages and `outbox status`. The default one is "default"."""
    vendor: str
    """The kind of database as Django and SQLAlchemy name it, such as "postgresql"."""
    how_to_create: str
    """A sentence that tells the user how to create the tables."""

    @staticmethod
    def supports(vendor: str) -> bool:
        """Whether the outbox works on that kind of database."""
        return vendor in DIALECTS

    @staticmethod
    def changes_the_connection(sql: object) -> bool:
        """Whether a statement changes the connection's state beyond its transaction."""
        return changes_the_connection(sql)

    @staticmethod
    def has_written(sql: object, cursor: object) -> bool:
        """Whether the statement that has just run on that cursor changed rows of the app's."""
        return hazards.has_written(sql, cursor)

    @property
    def is_connected(self) -> bool:
        """Whether this thread has a connection of the app's, which `connect` would borrow."""
        return False

    @abstractmethod
    def connect(self) -> AbstractContextManager[Execute]:
        """Connect this thread outside of the app's transactions. Each statement commits at once."""

    def require_support(self) -> None:
        """Raise ConfigurationError on a kind of database that the outbox doesn't work on."""
        dialect_of(self.vendor)

    def explain(self, error: Exception) -> None:
        """Raise a clearer error if the driver's error means that Tenuto's tables are missing."""
        text = str(error).partition("\n")[0]
        if re.search("tenuto_(outbox|result)", text) and _NO_SUCH_TABLE.search(text):
            raise MissingTablesError(
                f"Tenuto's tables are not in the database {self.name!r}. {self.how_to_create}"
            ) from error

    @contextmanager
    def limiting_waits(
        self, execute: Execute, seconds: float, begin: AbstractContextManager[object]
    ) -> Iterator[None]:
        """Enter the transaction `begin`, with each wait for a lock limited to `seconds`."""
        dialect = dialect_for(self)
        with dialect.limit_connection(execute, seconds), begin:
            dialect.limit_transaction(execute, seconds)
            yield


def dialect_for(store: Store) -> Dialect:
    return dialect_of(store.vendor)


class Transaction(ABC):
    """The app's own transaction."""

    store: Store

    @abstractmethod
    def execute(self, sql: str, parameters: Mapping[str, object]) -> Rows:
        """Run one statement, whose parameters are written `:name`.

        A change that selects nothing gives an empty row for each row that it touched.
        """

    def lend(self, work: Callable[[], None]) -> None:
        """Run code of the app's that may write in this transaction."""
        work()

    def flush(self) -> None:  # noqa: B027
        """Write what the ORM would leave until the commit."""

    @abstractmethod
    def follow(self, call: hazards.OutboxCall, after_commit: Callable[[], None]) -> None:
        """Track an outbox row that has just been written, and call `after_commit` if it commits."""

    def follow_in_a_test(self, call: hazards.OutboxCall, after_commit: Callable[[], None]) -> None:
        """`follow` under `in_tests`. Override it if a test wraps the app's transactions."""
        self.follow(call, after_commit)


class Within(Protocol):
    """Runs blocking code in an async caller's transaction."""

    def __call__(self, work: Callable[[Transaction], T], /) -> Awaitable[T]: ...


class Databases(ABC):
    """An app's databases, as its ORM knows them."""

    @abstractmethod
    def stores(self) -> list[Store]:
        """The databases that may hold Tenuto's tables, the default one first."""

    @abstractmethod
    def store(self, using: str | None) -> Store:
        """The store that `using` names. Raises ConfigurationError if it can't hold the tables."""

    @abstractmethod
    def join(self, session: object, using: str | None) -> Transaction:
        """The caller's transaction, given the arguments of `Temporal.outbox`."""

    @abstractmethod
    def begin(
        self, using: str | None, seconds: float, guard: hazards.WriteGuard
    ) -> AbstractContextManager[Transaction]:
        """An attempt's transaction, which waits for no lock longer than `seconds`."""

    def autocommit(self, *, is_lasting: bool) -> Transaction:
        """Where a row goes that has no transaction to join, and commits at once.

        Unless `is_lasting`, it leaves no connection open.
        """
        return self.join(None, None)

    def joinable(self) -> tuple[object, str | None] | None:
        """The arguments of `join` for the transaction that `enqueue` is inside of, if any."""
        return None

    def holding(self, writes: Writes) -> tuple[object, str | None] | None:
        """The arguments of `join` for the transaction with those writes, if it is this ORM's."""
        return None

    async def ajoinable(self) -> tuple[object, str | None] | None:
        """`joinable` for async code."""
        return self.joinable()

    def check_activity(self, using: str | None, others: Sequence[str], *, is_async: bool) -> None:
        """Raise ConfigurationError if such an activity can't have a transaction."""
        self.store(using)

    async def call_blocking(self, work: Callable[[], T]) -> T:
        """From async code, run `work` where the ORM keeps that code's connection."""
        return await asyncio.to_thread(work)

    def ajoin(self, session: object, using: str | None) -> Within:
        """`join` for async code, by default through `call_blocking`."""
        return lambda work: self.call_blocking(lambda: work(self.join(session, using)))

    @asynccontextmanager
    async def abegin(
        self, using: str | None, seconds: float, guard: hazards.WriteGuard
    ) -> AsyncIterator[Within]:
        """`begin` for async code, by default through `call_blocking`."""
        async with off_the_loop(self.begin(using, seconds, guard), self.call_blocking):
            yield self.ajoin(None, using)


async def beside_the_orm(databases: Databases | None, work: Callable[[], T]) -> T:
    """From async code, run blocking code that may use the app's ORM."""
    return await (databases.call_blocking(work) if databases else asyncio.to_thread(work))
