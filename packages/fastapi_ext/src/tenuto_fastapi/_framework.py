"""What is particular to FastAPI: its lifespan, and `Depends` in activities."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from inspect import Parameter
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, params

import tenuto
from tenuto import ext
from tenuto_fastapi._clients import get_client, get_sync_client
from tenuto_fastapi._requests import serving

T = TypeVar("T")


class FastAPIFramework(ext.Framework):
    def __init__(self, temporal: tenuto.Temporal) -> None:
        async def client() -> tenuto.AsyncClient:
            return temporal.aclient

        self._temporal = temporal
        self.app: FastAPI | None = None
        # In an activity there is no request to find the clients through.
        self._clients: dict[Callable[..., object], Callable[..., object]] = {
            get_client: client,
            get_sync_client: lambda: temporal.client,
        }

    def is_current(self) -> bool:
        return serving.get() is self._temporal

    def worker_scope(self) -> AbstractAsyncContextManager[object]:
        """Run the app's lifespan in a separate worker too, since dependencies rely on it."""
        return self.app.router.lifespan_context(self.app) if self.app else nullcontext()

    def provider_for(self, need: ext.Need) -> ext.Provider | None:
        if isinstance(marker := need.marker, params.Depends):
            is_for_the_worker = getattr(marker, "scope", None) == "lifespan"
            return ext.Provider(marker.dependency or need.type, marker.use_cache, is_for_the_worker)
        if need.owner and _comes_from_the_request(need):
            label = getattr(need.owner, "__qualname__", type(need.owner).__name__)
            raise tenuto.ConfigurationError(
                f"the dependency {label} takes {need.name!r} from the HTTP request, and an "
                "activity has none. Pass the value as an argument, or with tenuto.bind_context."
            )
        return None

    def overrides(self) -> Mapping[Callable[..., object], Callable[..., object]]:
        return self._clients | (self.app.dependency_overrides if self.app else {})

    async def call_on_a_thread(self, work: Callable[[], T]) -> T:
        """Run `work` on one of AnyIO's threads, as in a route, but outside the routes' limit."""
        return await to_thread.run_sync(work, limiter=CapacityLimiter(1))


def _comes_from_the_request(need: ext.Need) -> bool:
    marks = (need.default, *need.metadata)
    return (
        need.default is Parameter.empty
        or getattr(need.type, "__module__", "").startswith(("starlette.", "fastapi."))
        or any(isinstance(each, params.Param | params.Body) for each in marks)
    )
