"""The outbox for coroutines."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Unpack, overload

from tenuto._application import Application
from tenuto._callers import call_site
from tenuto._client.asynchronous_handles import AsyncWorkflowHandle
from tenuto._client.options import (
    AnyMethod,
    AnyRun,
    HandleOptions,
    JobOptions,
    Method,
    R,
    RpcOptions,
    Run,
    StartOptions,
    T,
    Ts,
    W,
)
from tenuto._outbox.recording import RecordingClient, record


class AsyncOutboxHandle(Generic[W]):
    """It can only signal and cancel, since nothing is sent before the commit."""

    def __init__(self, outbox: "AsyncOutbox", handle: AsyncWorkflowHandle[W, Any]) -> None:
        self._outbox = outbox
        self._handle = handle
        self.id = handle.id

    @overload
    async def signal(
        self, signal: Method[W, *Ts, None], /, *args: *Ts, **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    async def signal(self, signal: str, /, *args: Any, **options: Unpack[RpcOptions]) -> None: ...
    @overload
    async def signal(
        self, signal: AnyMethod[None], /, *, args: Sequence[Any], **options: Unpack[RpcOptions]
    ) -> None: ...
    async def signal(self, *args: Any, **options: Any) -> None:  # type: ignore[misc]
        await self._outbox._write(self._handle.signal, *args, **options)

    async def cancel(self, *, reason: str = "") -> None:
        await self._outbox._write(self._handle.cancel, reason=reason)


class AsyncOutbox:
    """Writes requests as rows in the caller's transaction. It touches no network."""

    def __init__(self, app: Application, session: object, using: str | None) -> None:
        self._app = app
        self._client = RecordingClient(app)
        self._within = app.require_databases().ajoin(session, using)

    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[Any]: ...
    @overload
    async def start_workflow(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[StartOptions],
    ) -> AsyncOutboxHandle[Any]: ...
    async def start_workflow(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        return AsyncOutboxHandle(
            self, await self._write(self._client.start_workflow, *args, **options)
        )

    async def start_activity(
        self,
        activity: str | Callable[..., Any],
        /,
        *values: Any,
        id: str,
        **options: Unpack[JobOptions],
    ) -> None:
        await self._write(self._client.start_activity, activity, *values, id=id, **options)

    def get_workflow_handle(
        self, workflow_id: str, **options: Unpack[HandleOptions]
    ) -> AsyncOutboxHandle[Any]:
        return AsyncOutboxHandle(self, self._client.get_workflow_handle(workflow_id, **options))

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> AsyncOutboxHandle[W]:
        return AsyncOutboxHandle(
            self, self._client.get_workflow_handle_for(workflow, workflow_id, **options)
        )

    async def _write(self, call: Callable[..., Awaitable[T]], /, *args: Any, **options: Any) -> T:
        site = call_site()
        result, recorded = await record(call(*args, **options))
        await self._within(lambda transaction: recorded.write(self._app, transaction, site))
        return result
