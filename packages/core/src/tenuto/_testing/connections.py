"""Connections that tell the test what was started, and give up when the worker finds a bug."""

import asyncio
from collections.abc import Callable
from typing import Any

from temporalio import activity

from tenuto import _sdk
from tenuto._application import Application
from tenuto._client.connection import Connection
from tenuto._settings.endpoint import Endpoint
from tenuto._testing.scene import Scene, hurry


class NotingConnection(Connection):
    def __init__(self, app: Application, endpoint: Endpoint, scene: Scene) -> None:
        super().__init__(app.settings, endpoint, app.converter)
        self._scene = scene

    async def call(self, rpc: _sdk.Rpc) -> Any:
        request: Any = rpc.request
        scene = self._scene
        if rpc.name == "start_activity_execution":
            hurry(request.retry_policy)
            scene.job_ids[request.activity_id] = None
        response = started = await super().call(rpc)
        if rpc.name == "execute_multi_operation":
            request = request.operations[0].start_workflow
            started = response.responses[0].start_workflow
        if hasattr(request, "workflow_type"):
            scene.workflow_ids[request.workflow_id] = None
            scene.starts.setdefault(started.run_id, request)
        return response


class AppConnection(NotingConnection):
    """What the app's clients use."""

    deliver_outbox: Callable[[], None]

    async def call(self, rpc: _sdk.Rpc) -> Any:
        if not activity.in_activity():
            await asyncio.to_thread(self.deliver_outbox)
        calling = asyncio.ensure_future(super().call(rpc))
        try:
            while not calling.done():
                self._scene.raise_bug()
                await asyncio.wait([calling], timeout=0.05)
        finally:
            calling.cancel()
        return calling.result()
