"""Connections that record what a test starts, and raise any bug that the worker finds."""

import asyncio
import functools
from collections.abc import Callable
from datetime import datetime
from typing import Any

from temporalio import activity

from tenuto._api.features import HELPERS
from tenuto._app.configuration import Configuration
from tenuto._app.connection import Connection
from tenuto._app.environment import Environment
from tenuto._app.framework import Framework
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.settings.endpoint import Endpoint
from tenuto._database.stores import Store
from tenuto._features.in_tests.hurrying import hurry
from tenuto._features.jobs.names import ending_id
from tenuto._sdk.service import Rpc
from tenuto._testing.outbox import KitRelay
from tenuto._testing.state import KitState
from tenuto._worker.errands import is_an_errand


class NotingConnection(Connection):
    def __init__(self, configuration: Configuration, endpoint: Endpoint, state: KitState) -> None:
        super().__init__(
            configuration.settings, endpoint, configuration.converter, configuration.steps
        )
        self._state = state

    async def call(self, rpc: Rpc) -> object:
        request: Any = rpc.request
        state = self._state
        if rpc.name == "start_activity_execution":
            hurry(request.retry_policy)
            state.standalone_ids[request.activity_id] = None
        if hasattr(request, "schedule_id"):
            return await state.schedules.call(
                rpc, self.client, functools.partial(super().call, rpc)
            )
        start = request.operations[0].start_workflow if hasattr(request, "operations") else request
        if (
            hasattr(start, "workflow_type")
            and ("workflow", start.workflow_type.name) in state.mocks
        ):
            start.task_queue.name = state.queue_of_mocks
        response = started = await super().call(rpc)
        if rpc.name == "execute_multi_operation":
            started = response.responses[0].start_workflow
        if hasattr(start, "workflow_type"):
            state.workflow_ids[start.workflow_id] = None
            if start.workflow_type.name not in HELPERS:
                state.starts.setdefault(started.run_id, start)
        return response


class AppConnection(NotingConnection):
    """The app's connection under test, which delivers the outbox before a test's call."""

    deliver_outbox: Callable[[], None]

    async def call(self, rpc: Rpc) -> object:
        is_the_tests = not (activity.in_activity() or is_an_errand.get())
        if is_the_tests:
            await asyncio.to_thread(self.deliver_outbox)
        calling = asyncio.ensure_future(
            self._with_endings(rpc) if is_the_tests else super().call(rpc)
        )
        try:
            while not calling.done():
                self._state.raise_bug()
                await asyncio.wait([calling], timeout=0.05)
        finally:
            calling.cancel()
        return calling.result()

    async def _with_endings(self, rpc: Rpc) -> object:
        """A test gets a job's result once its hooks and `on_failure` have run."""
        request: Any = rpc.request
        response: Any = await super().call(rpc)
        if getattr(request, "wait_new_event", False) and response.history.events:
            prefix = ending_id(request.execution.workflow_id, "")
            for id in [each for each in list(self._state.workflow_ids) if each.startswith(prefix)]:
                handle = self.client.get_workflow_handle(id)
                while (run := await unless_gone(handle.describe())) and not run.close_time:
                    await asyncio.sleep(0.005)
        return response


class KitEnvironment(Environment):
    is_test = True

    def __init__(self, app: object, endpoint: Endpoint, state: KitState, relay: KitRelay) -> None:
        self._app = app
        self._endpoint = endpoint
        self._state = state
        self._relay = relay
        self._connections: dict[Configuration, Connection] = {}

    def is_for(self, app: object) -> bool:
        return app is self._app

    def now(self) -> datetime:
        return self._state.clock.now()

    def connection_for(self, configuration: Configuration) -> Connection:
        if configuration not in self._connections:
            connection = AppConnection(configuration, self._endpoint, self._state)
            connection.deliver_outbox = self._relay.flush
            self._connections.setdefault(configuration, connection)
        return self._connections[configuration]

    def note_deferred_request(self, store: Store, framework: Framework) -> None:
        self._relay.watch(store, framework)
