"""The outbox for coroutines. `./dev generate` writes its overloads and its blocking twin."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, Unpack, overload

from tenuto._base.generics import (
    A,
    AnyMethod,
    AnySignal,
    Method,
    NotUnary,
    NotUnaryMethod,
    P,
    R,
    Run,
    Ss,
    T,
    Ts,
    UncheckedList,
    W,
)
from tenuto._client.async_handles import AsyncWorkflowHandle
from tenuto._client.options import HandleOptions, JobOptions, RpcOptions, StartOptions
from tenuto._definitions.activities import BaseActivity
from tenuto._outbox.writers import AsyncJobHandle, AsyncWriter


class AsyncOutboxHandle(Generic[W]):
    """A workflow as the outbox sees it. Nothing is sent before the commit, so it can't wait."""

    id: str
    """The workflow's id."""

    def __init__(self, writer: AsyncWriter, handle: AsyncWorkflowHandle[W, Any]) -> None:
        self._writer = writer
        self._handle = handle
        self.id = handle.id

    # overloads: handler, RpcOptions
    # fmt: off
    @overload
    async def signal(
        self, signal: Method[W, *Ts, None], /, *values: *Ts, **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: Method[W, *Ts, None], /, *, args: tuple[*Ts], **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: Method[W, A, None], /, *, args: list[A], **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: NotUnaryMethod[W, Awaitable[None] | None], /, *, args: UncheckedList,
        **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[RpcOptions]
    ) -> None: ...
    # fmt: on
    async def signal(self, signal: AnyMethod[None], /, *values: object, **options: object) -> None:
        """Send a signal with the commit."""
        await self._writer._write(self._handle.signal, signal, *values, **options)

    async def cancel(self, *, reason: str = "") -> None:
        """Ask the workflow to stop, with the commit."""
        await self._writer._write(self._handle.cancel, reason=reason)


class AsyncOutbox(AsyncWriter):
    """Saves requests in the caller's transaction, to be sent if and only if that commits.

    It checks a call as the client does, and touches no network.
    """

    async def enqueue(
        self, activity: BaseActivity[P, Any, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncJobHandle[T]:
        """Run an activity as a job, with the commit. The handle waits for it to be sent."""
        return await self._write_job(self._client.enqueue, activity, *args, **kwargs)

    # overloads: start, StartOptions
    # fmt: off
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: str | None = ...,
        start_signal_args: Sequence[object] = ..., **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, None],
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: Method[W, *Ss, None], start_signal_args: tuple[*Ss],
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, A, None],
        start_signal_args: list[A], **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: NotUnaryMethod[W, object], start_signal_args: UncheckedList,
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[W]: ...
    @overload
    async def start_workflow(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        start_signal: AnyMethod[None] | None = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncOutboxHandle[Any]: ...
    # fmt: on
    async def start_workflow(
        self, workflow: object, /, *values: object, **options: object
    ) -> AsyncOutboxHandle[W]:
        """Start a workflow with the commit. With `start_signal`, signal it too."""
        handle = await self._write(self._client.start_workflow, workflow, *values, **options)
        return AsyncOutboxHandle(self, handle)

    # overloads: activity, JobOptions
    # fmt: off
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str, **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[JobOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[JobOptions]
    ) -> None: ...
    # fmt: on
    async def start_activity(self, activity: object, /, *values: object, **options: object) -> None:
        """Start a standalone activity with the commit."""
        await self._write(self._client.start_activity, activity, *values, **options)

    def get_workflow_handle(
        self, workflow_id: str, **options: Unpack[HandleOptions]
    ) -> AsyncOutboxHandle[Any]:
        """A handle by id, to signal or cancel with the commit."""
        return AsyncOutboxHandle(self, self._client.get_workflow_handle(workflow_id, **options))

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> AsyncOutboxHandle[W]:
        """A handle that knows the names and types of the workflow's signals."""
        handle = self._client.get_workflow_handle_for(workflow, workflow_id, **options)
        return AsyncOutboxHandle(self, handle)
