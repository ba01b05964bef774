"""The outbox for coroutines. `./dev generate` writes its overloads and its blocking twin."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Generic, Literal, Unpack, overload

from tenuto._api.async_handles import AsyncWorkflowHandle
from tenuto._api.async_schedules import AsyncScheduleHandle
from tenuto._api.outbox_writers import AsyncJobHandle, AsyncWriter
from tenuto._base.generics import (
    A,
    AnyMethod,
    AnySignal,
    B,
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
from tenuto._client.options import HandleOptions, StandaloneOptions, StartOptions
from tenuto._definitions.activities import BaseActivity
from tenuto._definitions.batching import BaseBatched
from tenuto._definitions.options import ByNameOptions
from tenuto._features.jobs.starts import job_start, many_start
from tenuto._features.maps.items import MapOptions, Takes
from tenuto._features.outbox.terms import SignalOptions, Terms
from tenuto._features.schedules.declaring import ScheduleOptions


class AsyncOutboxHandle(Generic[W]):
    """A workflow as the outbox sees it. Nothing is sent before the commit, so it can't wait."""

    id: str
    """The workflow's id."""

    def __init__(self, writer: AsyncWriter, handle: AsyncWorkflowHandle[W, Any]) -> None:
        self._writer = writer
        self._handle = handle
        self.id = handle.id

    # overloads: handler, SignalOptions
    # fmt: off
    @overload
    async def signal(
        self, signal: Method[W, *Ts, None], /, *values: *Ts, **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: Method[W, *Ts, None], /, *, args: tuple[*Ts], **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: Method[W, A, None], /, *, args: list[A], **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: NotUnaryMethod[W, Awaitable[None] | None], /, *, args: UncheckedList,
        **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    async def signal(
        self, signal: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[SignalOptions]
    ) -> None: ...
    # fmt: on
    async def signal(self, signal: AnyMethod[None], /, *values: object, **options: object) -> None:
        """Send a signal with the commit.

        A `dedupe_key` that this workflow id has had in the last seven days drops it quietly. With
        `wait_for_start`, it waits that long for its workflow, and doesn't hold up the start.
        """
        terms = Terms.taken_from(options)
        await self._writer._record(terms, self._handle.signal, signal, *values, **options)

    async def cancel(self, *, reason: str = "") -> None:
        """Ask the workflow to stop, with the commit."""
        await self._writer._write(self._handle.cancel, reason=reason)


class AsyncOutboxScheduleHandle:
    """A schedule as the outbox sees it. Its requests arrive in order, after the commit."""

    id: str
    """The schedule's id."""

    def __init__(self, writer: AsyncWriter, handle: AsyncScheduleHandle) -> None:
        self._writer = writer
        self._handle = handle
        self.id = handle.id

    async def pause(self, *, note: str | None = None) -> None:
        """Pause it with the commit."""
        await self._writer._write(self._handle.pause, note=note)

    async def unpause(self, *, note: str | None = None) -> None:
        """Let it go on, with the commit."""
        await self._writer._write(self._handle.unpause, note=note)

    async def delete(self) -> None:
        """Remove it with the commit, if it exists."""
        await self._writer._write(self._handle.delete)


class AsyncOutbox(AsyncWriter):
    """Saves requests in the caller's transaction, to be sent if and only if that commits.

    It checks a call as the client does, and touches no network.
    """

    @overload
    async def enqueue(
        self, activity: BaseActivity[P, Any, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncJobHandle[T]: ...
    @overload
    async def enqueue(
        self, activity: BaseBatched[P], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    @overload
    async def enqueue(
        self, activity: str, /, *args: object, **options: Unpack[ByNameOptions]
    ) -> AsyncJobHandle[Any]: ...
    async def enqueue(self, activity: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run an activity as a job, with the commit. The handle waits for it to be sent."""
        job = job_start(self._app, activity, args, kwargs)
        if job.batching:
            return await self._write_batched(job)
        return await self._write_job(job)

    # overloads for many items: AsyncJobHandle[list[{}]]
    # fmt: off
    @overload
    async def enqueue_many(
        self, activity: "Takes[[A], T]", items: Iterable[A], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> AsyncJobHandle[list[T]]: ...
    @overload
    async def enqueue_many(
        self, activity: "Takes[[A], T]", items: Iterable[A], /, *, return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> AsyncJobHandle[list[T | Exception]]: ...
    @overload
    async def enqueue_many(
        self, activity: "Takes[[A, B], T]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> AsyncJobHandle[list[T]]: ...
    @overload
    async def enqueue_many(
        self, activity: "Takes[[A, B], T]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> AsyncJobHandle[list[T | Exception]]: ...
    @overload
    async def enqueue_many(
        self, activity: "Takes[..., T]", a: Iterable[object], b: Iterable[object],
        c: Iterable[object], /, *more: Iterable[object], return_exceptions: Literal[False] = ...,
        **options: Unpack[MapOptions]
    ) -> AsyncJobHandle[list[T]]: ...
    @overload
    async def enqueue_many(
        self, activity: "Takes[..., T]", a: Iterable[object], b: Iterable[object],
        c: Iterable[object], /, *more: Iterable[object], return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> AsyncJobHandle[list[T | Exception]]: ...
    # fmt: on
    async def enqueue_many(
        self, activity: Any, /, *iterables: Iterable[object], **options: Any
    ) -> Any:
        """Run an activity for each of these items as one job, with the commit."""
        return await self._write_job(many_start(self._app, activity, iterables, options))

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

    # overloads: activity, StandaloneOptions
    # fmt: off
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    async def start_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[StandaloneOptions]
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

    # overloads: schedule, ScheduleOptions
    # fmt: off
    @overload
    async def set_schedule(
        self, id: str, target: Run[W, *Ts, R], /, *values: *Ts, **options: Unpack[ScheduleOptions]
    ) -> AsyncOutboxScheduleHandle: ...
    @overload
    async def set_schedule(
        self, id: str, target: Callable[[*Ts], object], /, *values: *Ts,
        **options: Unpack[ScheduleOptions]
    ) -> AsyncOutboxScheduleHandle: ...
    @overload
    async def set_schedule(
        self, id: str, target: str, /, *values: object, **options: Unpack[ScheduleOptions]
    ) -> AsyncOutboxScheduleHandle: ...
    # fmt: on
    async def set_schedule(
        self, id: str, target: object, /, *values: object, **options: object
    ) -> AsyncOutboxScheduleHandle:
        """Create or replace a schedule with the commit. A bad one raises `ValueError` now."""
        handle = await self._write(self._client.set_schedule, id, target, *values, **options)
        return AsyncOutboxScheduleHandle(self, handle)

    def get_schedule_handle(self, id: str) -> AsyncOutboxScheduleHandle:
        """A handle by id, to pause, unpause or delete with the commit."""
        return AsyncOutboxScheduleHandle(self, self._client.get_schedule_handle(id))
