"""The test environment behind the `temporal_env` fixture."""

import functools
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from typing import Self
from unittest.mock import MagicMock

from tenuto._api.async_client import AsyncClient
from tenuto._api.client import Client
from tenuto._api.temporal import Temporal
from tenuto._app.environment import environments
from tenuto._base.clocks import real_now
from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import ConfigurationError, WaitTimeoutError
from tenuto._base.loops import apart
from tenuto._testing import server
from tenuto._testing.connections import KitEnvironment, NotingConnection
from tenuto._testing.mocks import mock_of
from tenuto._testing.other_services import create_endpoints
from tenuto._testing.outbox import KitRelay
from tenuto._testing.quiet import wait_for_quiet
from tenuto._testing.skipping import fire_next_timer
from tenuto._testing.started import Started, read_starts
from tenuto._testing.state import KitState
from tenuto._testing.worker import KitWorkerFactory
from tenuto._worker.embedded import Worker
from tenuto._worker.local_server import create_search_attributes

_QUIET_SECONDS = 20
_LAST_LOOK_SECONDS = 1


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
        """The app's blocking client."""
        return Client(self.aclient)

    @property
    def aclient(self) -> AsyncClient:
        """The app's client for coroutines."""
        return AsyncClient(self._app)

    @property
    def started(self) -> list[Started]:
        """What clients and the outbox have started so far, in order."""
        self._relay.flush()
        return apart(read_starts(self._app, list(self._state.starts.values())))

    def mock(self, activity: object, **options: object) -> MagicMock:
        """Replace an activity, a workflow's `run` method or a Nexus operation.

        `return_value` and `side_effect` are unittest.mock's.
        """
        mocked = mock_of(activity, self._app.registry, options)
        self._state.mocks[mocked.kind, mocked.name] = mocked
        return mocked.mock

    def expect(self, *errors: type[BaseException]) -> None:
        """Let real activities raise these errors, and be retried, without failing the test."""
        self._state.expected += errors

    def advance(self, duration: Duration = 0, *, schedules: bool = True) -> None:
        """Move the workflows' clock, firing timers and schedules in order, until all is quiet.

        With `schedules=False`, the schedules that exist miss their times in this stretch.
        """
        apart(self._advance(as_timedelta(duration, "duration"), schedules))

    def now(self) -> datetime:
        """The time on the workflows' clock, as `workflow.now()` would return it."""
        return self._state.clock.now()

    def __enter__(self) -> Self:
        app = self._app
        remote = {record.name for record in app.registry.remote_activities}
        self._state = KitState(app.queues, remote)
        endpoint = server.new_endpoint()
        self._own = NotingConnection(app.configuration, endpoint, self._state)
        apart(server.create_namespace(self._own))
        with ExitStack() as stack:
            self._relay = KitRelay(self._own, self._state)
            environment = KitEnvironment(app, endpoint, self._state, self._relay)
            stack.enter_context(environments.giving(environment))
            stack.callback(setattr, app, "framework", app.framework)
            app.framework = stack.enter_context(app.framework.under_test())
            self._relay.start()
            stack.callback(self._relay.close)
            apart(create_search_attributes(app))
            apart(create_endpoints(app, self._state))
            factory = functools.partial(KitWorkerFactory, state=self._state)
            self._worker = stack.enter_context(ExitStack())
            self._worker.enter_context(Worker(app, (), factory=factory))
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
                    apart(self._quiet(_LAST_LOOK_SECONDS))
            finally:
                # Python 3.11 can crash if the worker formats a traceback while pytest does.
                if self._state.bug:
                    self._worker.close()

    async def _quiet(self, seconds: float) -> None:
        await wait_for_quiet(self._state, self._own.client, self._relay.flush, seconds)

    async def _advance(self, duration: timedelta, with_schedules: bool) -> None:
        state, sdk = self._state, self._own.client
        final_offset = state.clock.offset + _nanoseconds(duration)
        await self._quiet(_QUIET_SECONDS)
        until = self.now() + duration
        await state.schedules.prepare(self._app, until, are_wanted=with_schedules)
        while True:
            due = state.schedules.next_due(until) if duration else None
            offset = _nanoseconds(due[0] - real_now()) if due else final_offset
            if not (
                await state.schedules.start_a_buffered_run(sdk)
                or await fire_next_timer(state, sdk, offset)
            ):
                if not due:
                    return
                await state.schedules.fire(sdk, *due)
            await self._quiet(_QUIET_SECONDS)


def _nanoseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1) * 1000
