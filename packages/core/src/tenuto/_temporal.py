"""The application object."""

from typing import Unpack

from tenuto._application import Application
from tenuto._client.asynchronous import AsyncClient
from tenuto._client.blocking import Client
from tenuto._framework import Framework
from tenuto._outbox.asynchronous import AsyncOutbox
from tenuto._outbox.blocking import Outbox
from tenuto._settings.model import SettingsArguments
from tenuto._settings.sources import load_settings
from tenuto._worker.embedded import Worker


class Temporal:
    """One app's settings, definitions and connection. Creating it does no I/O."""

    def __init__(self, **settings: Unpack[SettingsArguments]) -> None:
        loaded = load_settings(settings)
        self._own = Application(lambda: loaded, Framework())

    @property
    def _application(self) -> Application:
        return self._own

    @property
    def client(self) -> Client:
        """The blocking client."""
        return Client(self._application)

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
