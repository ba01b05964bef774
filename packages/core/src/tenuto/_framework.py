"""What an extension tells the core. These defaults are plain Python's."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, ClassVar

from tenuto._database.stores import Databases, sqlalchemy_databases

if TYPE_CHECKING:
    from tenuto._injection.dependencies import Source
    from tenuto._settings.model import Settings


class Framework:
    forbidden_calls: ClassVar[Mapping[str, str]] = {}
    """Calls that a workflow must not make, and what to use instead."""

    def modules(self) -> Iterable[str]:
        """The modules to discover, besides those in the settings."""
        return ()

    def queues(self) -> set[str]:
        """Queues to serve, besides those of the definitions and the settings."""
        return set()

    def under_test(self) -> AbstractContextManager["Framework"]:
        """The framework as the test kit's worker is to use it."""
        return nullcontext(self)

    def dependency_sources(self) -> Iterable["Source"]:
        """What resolves the framework's own markers."""
        return ()

    def worker_scope(self) -> AbstractAsyncContextManager[object]:
        """Surrounds a worker that runs as a process of its own."""
        return nullcontext()

    def attempt_scope(self) -> AbstractContextManager[object]:
        """Surrounds an attempt of a `def` activity, on its thread."""
        return nullcontext()

    def async_attempt_scope(self) -> AbstractAsyncContextManager[object]:
        """Surrounds an attempt of an `async def` activity."""
        return nullcontext()

    def databases(self, settings: "Settings") -> Databases | None:
        """Where the outbox and the results of transactional activities are kept."""
        return sqlalchemy_databases(settings.database) if settings.database is not None else None

    def in_transaction(self) -> bool:
        """Whether this thread has a transaction open that a direct start would not be part of."""
        return False

    def release_thread(self) -> None:
        """Called on each of the worker's threads before it ends."""
