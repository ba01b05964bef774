"""What an extension tells the core."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from typing import Any, ClassVar

from tenuto._base.test_runs import is_running_tests
from tenuto._database.setting import sqlalchemy_databases
from tenuto._database.stores import Databases
from tenuto._injection.providers import Providers
from tenuto._payloads.storage import Files


class Framework(Providers):
    """What is particular to a web framework. Subclass it, and override what differs.

    The defaults are those of plain Python.
    """

    forbidden_calls: ClassVar[Mapping[str, str]] = {}
    """Calls that a workflow must not make, by dotted name, and what to use instead."""
    has_one_app: ClassVar[bool] = False
    """Whether a process has one app, which the test kit can then find by itself."""

    def spell_setting(self, name: str) -> str:
        """A setting's name as the app writes it, for error messages."""
        return name

    def modules(self) -> Iterable[str]:
        """The modules to discover, besides those in the settings."""
        return ()

    def queues(self) -> set[str]:
        """Queues to serve, besides those of the definitions and the settings."""
        return set()

    def time_zone(self) -> str:
        """The app's own. `check` warns of a cron line with no zone if it isn't UTC."""
        return "UTC"

    def describe_job(
        self, name: str, arguments: Mapping[str, Any]
    ) -> tuple[str, Mapping[str, Any]]:
        """The name and arguments that hooks see. Override it for an activity that runs others."""
        return name, arguments

    def is_current(self) -> bool:
        """Whether the caller is inside this app, where a process may have several."""
        return False

    def is_under_test(self) -> bool:
        """Whether this process runs tests, so that the setting `in_tests` applies."""
        return is_running_tests()

    def under_test(self) -> AbstractContextManager["Framework"]:
        """The framework as the test kit's worker is to use it."""
        return nullcontext(self)

    def worker_scope(self) -> AbstractAsyncContextManager[object]:
        """Surrounds a worker that runs as a process of its own."""
        return nullcontext()

    def attempt_scope(self) -> AbstractContextManager[object]:
        """Surrounds an attempt of a `def` activity, on its thread."""
        return nullcontext()

    def async_attempt_scope(self) -> AbstractAsyncContextManager[object]:
        """Surrounds an attempt of an `async def` activity."""
        return nullcontext()

    def databases(self, setting: object) -> Databases | None:
        """Where the outbox and stored results are kept, given the `database` setting."""
        return None if setting is None else sqlalchemy_databases(setting)

    def files(self, name: str) -> Files | None:
        """The storage that the `payload_storage` setting names. None takes it for a directory."""
        return None

    def release_thread(self) -> None:
        """Called on each of the worker's threads before it ends."""

    def after_fork(self) -> None:
        """Called in the child of a `process=True` activity, to forget the parent's pools."""
