"""The application object, and its place in the app's lifespan."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any, Unpack

from fastapi import FastAPI

from tenuto import ext
from tenuto_fastapi._framework import FastAPIFramework
from tenuto_fastapi._requests import TemporalMiddleware


class Temporal(ext.Extension):
    """Tenuto for a FastAPI app. With `worker=True`, a worker runs on the app's event loop."""

    def __init__(
        self,
        app: FastAPI | None = None,
        *,
        worker: bool = False,
        **settings: Unpack[ext.SettingsArguments],
    ) -> None:
        self._framework = FastAPIFramework(self)
        super().__init__(self._framework, settings)
        self._runs_worker = worker
        if app is not None:
            self.init_app(app)

    def init_app(self, app: FastAPI) -> None:
        """Bind to the app. With `worker=True`, the worker runs inside the app's own lifespan."""
        self._framework.app = app
        app.add_middleware(TemporalMiddleware, temporal=self)
        own_lifespan = app.router.lifespan_context

        @asynccontextmanager
        async def lifespan(running: FastAPI) -> AsyncIterator[Any]:
            self._framework.app = app
            worker = ext.worker_in_app(self) if self._runs_worker else nullcontext()
            async with own_lifespan(running) as state, worker:
                yield state

        app.router.lifespan_context = lifespan
