"""The outbox for blocking code: the async one's twin."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Unpack, overload

from tenuto._application import Application
from tenuto._callers import call_site
from tenuto._client.asynchronous_handles import AsyncWorkflowHandle
from tenuto._client.bridge import block_with_context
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


class OutboxHandle(Generic[W]):
    """It can only signal and cancel, since nothing is sent before the commit."""

    def __init__(self, outbox: "Outbox", handle: AsyncWorkflowHandle[W, Any]) -> None:
        self._outbox = outbox
        self._handle = handle
        self.id = handle.id

    @overload
    def signal(
        self, signal: Method[W, *Ts, None], /, *args: *Ts, **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    def signal(self, signal: str, /, *args: Any, **options: Unpack[RpcOptions]) -> None: ...
    @overload
    def signal(
        self, signal: AnyMethod[None], /, *, args: Sequence[Any], **options: Unpack[RpcOptions]
    ) -> None: ...
    def signal(self, *args: Any, **options: Any) -> None:  # type: ignore[misc]
        self._outbox._write(self._handle.signal, *args, **options)

    def cancel(self, *, reason: str = "") -> None:
        self._outbox._write(self._handle.cancel, reason=reason)


class Outbox:
    """Writes requests as rows in the caller's transaction. It touches no network."""

    def __init__(self, app: Application, session: object, using: str | None) -> None:
        self._app = app
        self._client = RecordingClient(app)
        self._join = functools.partial(app.require_databases().join, session, using)

    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[StartOptions]
    ) -> OutboxHandle[Any]: ...
    @overload
    def start_workflow(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[StartOptions],
    ) -> OutboxHandle[Any]: ...
    def start_workflow(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        return OutboxHandle(self, self._write(self._client.start_workflow, *args, **options))

    def start_activity(
        self,
        activity: str | Callable[..., Any],
        /,
        *values: Any,
        id: str,
        **options: Unpack[JobOptions],
    ) -> None:
        self._write(self._client.start_activity, activity, *values, id=id, **options)

    def get_workflow_handle(
        self, workflow_id: str, **options: Unpack[HandleOptions]
    ) -> OutboxHandle[Any]:
        return OutboxHandle(self, self._client.get_workflow_handle(workflow_id, **options))

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> OutboxHandle[W]:
        return OutboxHandle(
            self, self._client.get_workflow_handle_for(workflow, workflow_id, **options)
        )

    def _write(self, call: Callable[..., Awaitable[T]], /, *args: Any, **options: Any) -> T:
        result, recorded = block_with_context(self._app, lambda: record(call(*args, **options)))
        recorded.write(self._app, self._join(), call_site())
        return result
