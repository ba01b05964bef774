"""What surrounds an app: the configured server, or the test kit's."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Protocol
from weakref import WeakSet

from tenuto._app.configuration import Configuration
from tenuto._app.connection import Connection
from tenuto._app.framework import Framework
from tenuto._base.errors import ConfigurationError
from tenuto._database.stores import Store


class Environment:
    """The real one."""

    is_test = False
    """A test's environment has its own server, worker and relay, so the app starts none."""

    def is_for(self, app: object) -> bool:
        """Whether it is a test's, whose worker serves that app."""
        return False

    def now(self) -> datetime:
        """The time on the workflows' clock."""
        return datetime.now(UTC)

    def connection_for(self, configuration: Configuration) -> Connection:
        return configuration.connection

    def note_deferred_request(self, store: Store, framework: Framework) -> None:
        """Called before the commit, which in a test may never come."""


class _Surrounded(Protocol):
    environment: Environment


class Environments:
    """Gives the process's apps their environment, so that none slips past the test kit."""

    def __init__(self) -> None:
        self._apps: WeakSet[_Surrounded] = WeakSet()
        self._current = self._real = Environment()

    @property
    def apps(self) -> list[_Surrounded]:
        return list(self._apps)

    def enrol(self, app: _Surrounded) -> None:
        self._apps.add(app)
        app.environment = self._current

    @contextmanager
    def giving(self, environment: Environment) -> Iterator[None]:
        """To every app, and to those that are made meanwhile."""
        if self._current is not self._real:
            raise ConfigurationError("A process can have one test environment open at a time.")
        self._give(environment)
        try:
            yield
        finally:
            self._give(self._real)

    def _give(self, environment: Environment) -> None:
        self._current = environment
        for app in list(self._apps):
            app.environment = environment


environments = Environments()
