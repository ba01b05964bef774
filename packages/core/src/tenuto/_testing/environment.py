"""`temporal_env`."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self, TypeVar
from unittest.mock import MagicMock

from tenuto._application import Application
from tenuto._client.asynchronous import AsyncClient
from tenuto._client.blocking import Client
from tenuto._client.connection import Connection
from tenuto._database.stores import Store
from tenuto._definitions.records import ActivityRecord
from tenuto._durations import Duration, as_timedelta
from tenuto._errors import ConfigurationError, UnknownNameError, WaitTimeoutError, suggest
from tenuto._temporal import Temporal
from tenuto._testing import server
from tenuto._testing.connections import AppConnection, NotingConnection
from tenuto._testing.outbox import TestRelay
from tenuto._testing.quiet import wait_for_quiet
from tenuto._testing.scene import Scene
from tenuto._testing.skipping import fire_next_timer
from tenuto._testing.worker import TestAssembly, make_mock
from tenuto._worker.embedded import Worker
from tenuto._worker.local_server import create_search_attributes

T = TypeVar("T")

_QUIET_SECONDS = 20
_LAST_LOOK_SECONDS = 1


@dataclass(frozen=True)
class Started:
    """A workflow that a client or the outbox started."""

    workflow: str
    id: str
    args: list[Any]


class TemporalEnv:
    """A real server and the app's real worker. While it is open, every app uses that server."""

    def __init__(self, temporal: Temporal | None = None) -> None:
        temporal = temporal or Temporal._of_the_project
        if not isinstance(temporal, Temporal):
            raise ConfigurationError(
                "The test kit needs the app's Temporal object. Define temporal_app to return it: "
                "a fixture under pytest, or a method beside the mixin. A Django project needs only "
                "tenuto_django in INSTALLED_APPS."
            )
        self._app = temporal._application_under_test
        self._is_finished = False

    @property
    def client(self) -> Client:
        return Client(self._app)

    @property
    def aclient(self) -> AsyncClient:
        return AsyncClient(self._app)

    @property
    def started(self) -> list[Started]:
        """What clients and the outbox have started so far, in order."""
        self._relay.flush()
        return [_wait(self._read(request)) for request in list(self._scene.starts.values())]

    def mock(self, activity: str | Callable[..., Any], **options: Any) -> MagicMock:
        """Replace an activity. `return_value` and `side_effect` are unittest.mock's."""
        registry = self._app.registry
        known = {
            record.name: record for record in (*registry.remote_activities, *registry.activities)
        }
        record = None if isinstance(activity, str) else ActivityRecord.of(activity)
        name = str(record.name if record else activity)
        if name not in known:
            raise UnknownNameError(
                f"No discovered activity is named {name!r}. {suggest(name, filter(None, known))}"
            )
        mock = self._scene.mocks[name] = make_mock(known[name], options)
        return mock

    def expect(self, *errors: type[BaseException]) -> None:
        """Let real activities raise these, and be retried, without failing the test."""
        self._scene.expected += errors

    def advance(self, duration: Duration = 0) -> None:
        """Move the workflows' clock, firing timers in order. It returns when all is quiet."""
        nanoseconds = as_timedelta(duration, "duration") // timedelta(microseconds=1) * 1000
        _wait(self._advance(self._scene.clock.offset + nanoseconds))

    def now(self) -> datetime:
        """What `workflow.now()` would say."""
        return datetime.now(UTC) + timedelta(microseconds=self._scene.clock.offset // 1000)

    def __enter__(self) -> Self:
        app = self._app
        if Application.stand_in:
            raise ConfigurationError("A process can have one test environment open at a time.")
        remote = {record.name for record in app.registry.remote_activities}
        self._scene = Scene.current = Scene(app.queues, remote)
        endpoint = server.new_endpoint()
        self._own = NotingConnection(app, endpoint, self._scene)
        _wait(server.create_namespace(self._own))
        with ExitStack() as stack:
            stack.callback(setattr, app, "framework", app.framework)
            app.framework = stack.enter_context(app.framework.under_test())
            self._relay = TestRelay(self._own, self._scene)
            stack.callback(self._relay.close)
            Application.stand_in = _StandIn(self._own, self._scene, self._relay)
            stack.callback(setattr, Application, "stand_in", None)
            _wait(create_search_attributes(app))
            self._worker = stack.enter_context(ExitStack())
            self._worker.enter_context(Worker(app, (), assembly=TestAssembly))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._stack:
            self._finish()

    def _finish(self) -> None:
        """Raise a bug in the work that the test set going, even if the test never waited for it."""
        if not self._is_finished:
            self._is_finished = True
            try:
                with suppress(WaitTimeoutError):
                    _wait(self._quiet(_LAST_LOOK_SECONDS))
            finally:
                # Python 3.11 can crash if the worker formats a traceback while pytest does.
                if self._scene.bug:
                    self._worker.close()

    async def _quiet(self, seconds: float) -> None:
        await wait_for_quiet(self._scene, self._own.client, self._relay.flush, seconds)

    async def _advance(self, final_offset: int) -> None:
        await self._quiet(_QUIET_SECONDS)
        while await fire_next_timer(self._scene, self._own.client, final_offset):
            await self._quiet(_QUIET_SECONDS)

    async def _read(self, request: Any) -> Started:
        name, payloads = request.workflow_type.name, request.input.payloads
        record = self._app.registry.workflows_by_name.get(name)
        hints = record.signature.hints(len(payloads)) if record else None
        return Started(name, request.workflow_id, await self._app.converter.decode(payloads, hints))


class _StandIn:
    def __init__(self, own: Connection, scene: Scene, relay: TestRelay) -> None:
        self._endpoint = own.endpoint
        self._scene = scene
        self._relay = relay
        self._connections: dict[tuple[Application, int], Connection] = {}

    def connection_for(self, app: Application) -> Connection:
        key = (app, id(app.converter))  # A new converter means new settings.
        if key not in self._connections:
            connection = AppConnection(app, self._endpoint, self._scene)
            connection.deliver_outbox = self._relay.flush
            self._connections.setdefault(key, connection)
        return self._connections[key]

    def outbox_written(self, app: Application, store: Store) -> None:
        self._relay.watch(app, store)


def _wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """On a thread of its own, so that async tests can call the kit without `await`."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
