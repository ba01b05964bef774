"""The application object, and its place in the app's lifespan."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any, Unpack

from fastapi import FastAPI

import tenuto
from tenuto._application import Application
from tenuto._framework import Framework
from tenuto._injection.dependencies import Source
from tenuto._settings.model import SettingsArguments
from tenuto._settings.sources import load_settings
from tenuto._worker.embedded import Worker
from tenuto_fastapi._clients import get_client, get_sync_client
from tenuto_fastapi._depends import DependsSource
from tenuto_fastapi._requests import TemporalMiddleware


class Temporal(tenuto.Temporal):
    """With `worker=True`, a worker runs inside the app, on its event loop."""

    def __init__(
        self,
        app: FastAPI | None = None,
        *,
        worker: bool = False,
        **settings: Unpack[SettingsArguments],
    ) -> None:
        loaded = load_settings(settings)
        self._framework = _FastAPI(self)
        self._own = Application(lambda: loaded, self._framework)
        self._runs_worker = worker
        if app is not None:
            self.init_app(app)

    def init_app(self, app: FastAPI) -> None:
        """The app keeps its own lifespan: the worker starts after it and stops before it."""
        self._framework.app = app
        app.add_middleware(TemporalMiddleware, temporal=self)
        own_lifespan = app.router.lifespan_context

        @asynccontextmanager
        async def lifespan(running: Any) -> AsyncIterator[Any]:
            self._framework.app = app
            has_worker = self._framework.is_worker_process or Application.stand_in
            wanted = self._runs_worker and not has_worker
            # Patient, so that the app serves while Temporal is down.
            worker = Worker(self._own, (), patient=True) if wanted else nullcontext()
            async with own_lifespan(running) as state, worker:
                yield state

        app.router.lifespan_context = lifespan


class _FastAPI(Framework):
    def __init__(self, temporal: Temporal) -> None:
        self._temporal = temporal
        self.app: FastAPI | None = None
        self.is_worker_process = False

    def dependency_sources(self) -> Iterator[Source]:
        async def client() -> tenuto.AsyncClient:
            return self._temporal.aclient

        # In an activity there is no request to find the clients through.
        clients = {get_client: client, get_sync_client: lambda: self._temporal.client}
        yield DependsSource(
            lambda: {**clients, **(self.app.dependency_overrides if self.app else {})}
        )

    @asynccontextmanager
    async def worker_scope(self) -> AsyncIterator[None]:
        """A worker of its own runs the app's lifespan too, since dependencies rely on it."""
        self.is_worker_process = True
        async with self.app.router.lifespan_context(self.app) if self.app else nullcontext():
            yield
