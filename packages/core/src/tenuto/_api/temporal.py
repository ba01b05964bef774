"""The application object."""

from collections.abc import Callable
from typing import ClassVar, Unpack

from tenuto._api.async_client import AsyncClient
from tenuto._api.async_outbox import AsyncOutbox
from tenuto._api.client import Client
from tenuto._api.features import FEATURES
from tenuto._api.outbox import Outbox
from tenuto._app.application import Application, Health
from tenuto._app.framework import Framework
from tenuto._base.settings.model import Settings, SettingsArguments
from tenuto._base.settings.sources import load_settings
from tenuto._features.in_tests.connection import OfflineConnection
from tenuto._worker.embedded import Worker


def make_application(load: Callable[[], Settings], framework: Framework) -> Application:
    return Application(load, framework, OfflineConnection, FEATURES)


class Temporal:
    """One app's settings, definitions and connection. Creating it does no I/O.

    A setting that is left out comes from its `TEMPORAL_*` environment variable. A wrong one raises
    `ConfigurationError`.
    """

    _of_the_project: ClassVar["Temporal | None"] = None
    """The instance of a framework with one app to a process, for the test kit to find."""

    def __init__(self, **settings: Unpack[SettingsArguments]) -> None:
        loaded = load_settings(settings)
        self._own = make_application(lambda: loaded, Framework())

    @property
    def _application(self) -> Application:
        return self._own

    @property
    def _application_under_test(self) -> Application:
        return self._application

    @property
    def client(self) -> Client:
        """The blocking client."""
        return Client(self.aclient)

    @property
    def aclient(self) -> AsyncClient:
        """The client for coroutines."""
        return AsyncClient(self._application)

    def outbox(self, session: object = None, *, using: str | None = None) -> Outbox:
        """Requests that are sent if, and only if, the caller's transaction commits.

        SQLAlchemy passes its `session`. Django may pick a database with `using`.
        """
        return Outbox(self._application, session, using)

    def aoutbox(self, session: object = None, *, using: str | None = None) -> AsyncOutbox:
        """The outbox for coroutines."""
        return AsyncOutbox(self._application, session, using)

    def worker(self, *queues: str) -> Worker:
        """Serve these queues, or all, for the length of a `with` or `async with` block."""
        return Worker(self._application, queues)

    def health(self) -> Health:
        """`live` and `ready` for the worker in this process, as `worker --health` reports them."""
        worker = self._application.latest_worker
        return worker.health if worker else Health(live=False, ready=False)
