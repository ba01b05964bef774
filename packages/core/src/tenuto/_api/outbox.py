"""The blocking twin of async_outbox.py. `./dev generate` writes it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Generic, Literal, Unpack, overload

from tenuto._api.async_handles import AsyncWorkflowHandle
from tenuto._api.async_schedules import AsyncScheduleHandle
from tenuto._api.outbox_writers import JobHandle, Writer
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


class OutboxHandle(Generic[W]):
    """A workflow as the outbox sees it. Nothing is sent before the commit, so it can't wait."""

    id: str
    """The workflow's id."""

    def __init__(self, writer: Writer, handle: AsyncWorkflowHandle[W, Any]) -> None:
        self._writer = writer
        self._handle = handle
        self.id = handle.id

    # overloads: handler, SignalOptions
    # fmt: off
    @overload
    def signal(
        self, signal: Method[W, *Ts, None], /, *values: *Ts, **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: Method[W, *Ts, None], /, *, args: tuple[*Ts], **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: Method[W, A, None], /, *, args: list[A], **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: NotUnaryMethod[W, Awaitable[None] | None], /, *, args: UncheckedList,
        **options: Unpack[SignalOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[SignalOptions]
    ) -> None: ...
    # fmt: on
    def signal(self, signal: AnyMethod[None], /, *values: object, **options: object) -> None:
        """Send a signal with the commit.

        A `dedupe_key` that this workflow id has had in the last seven days drops it quietly. With
        `wait_for_start`, it waits that long for its workflow, and doesn't hold up the start.
        """
        terms = Terms.taken_from(options)
        self._writer._record(terms, self._handle.signal, signal, *values, **options)

    def cancel(self, *, reason: str = "") -> None:
        """Ask the workflow to stop, with the commit."""
        self._writer._write(self._handle.cancel, reason=reason)


class OutboxScheduleHandle:
    """A schedule as the outbox sees it. Its requests arrive in order, after the commit."""

    id: str
    """The schedule's id."""

    def __init__(self, writer: Writer, handle: AsyncScheduleHandle) -> None:
        self._writer = writer
        self._handle = handle
        self.id = handle.id

    def pause(self, *, note: str | None = None) -> None:
        """Pause it with the commit."""
        self._writer._write(self._handle.pause, note=note)

    def unpause(self, *, note: str | None = None) -> None:
        """Let it go on, with the commit."""
        self._writer._write(self._handle.unpause, note=note)

    def delete(self) -> None:
        """Remove it with the commit, if it exists."""
        self._writer._write(self._handle.delete)


class Outbox(Writer):
    """Saves requests in the caller's transaction, to be sent if and only if that commits.

    It checks a call as the client does, and touches no network.
    """

    @overload
    def enqueue(
        self, activity: BaseActivity[P, Any, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> JobHandle[T]: ...
    @overload
    def enqueue(self, activity: BaseBatched[P], /, *args: P.args, **kwargs: P.kwargs) -> None: ...
    @overload
    def enqueue(
        self, activity: str, /, *args: object, **options: Unpack[ByNameOptions]
    ) -> JobHandle[Any]: ...
    def enqueue(self, activity: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run an activity as a job, with the commit. The handle waits for it to be sent."""
        job = job_start(self._app, activity, args, kwargs)
        if job.batching:
            return self._write_batched(job)
        return self._write_job(job)

    # overloads for many items: JobHandle[list[{}]]
    # fmt: off
    @overload
    def enqueue_many(
        self, activity: "Takes[[A], T]", items: Iterable[A], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> JobHandle[list[T]]: ...
    @overload
    def enqueue_many(
        self, activity: "Takes[[A], T]", items: Iterable[A], /, *, return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> JobHandle[list[T | Exception]]: ...
    @overload
    def enqueue_many(
        self, activity: "Takes[[A, B], T]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> JobHandle[list[T]]: ...
    @overload
    def enqueue_many(
        self, activity: "Takes[[A, B], T]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> JobHandle[list[T | Exception]]: ...
    @overload
    def enqueue_many(
        self, activity: "Takes[..., T]", a: Iterable[object], b: Iterable[object],
        c: Iterable[object], /, *more: Iterable[object], return_exceptions: Literal[False] = ...,
        **options: Unpack[MapOptions]
    ) -> JobHandle[list[T]]: ...
    @overload
    def enqueue_many(
        self, activity: "Takes[..., T]", a: Iterable[object], b: Iterable[object],
        c: Iterable[object], /, *more: Iterable[object], return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> JobHandle[list[T | Exception]]: ...
    # fmt: on
    def enqueue_many(self, activity: Any, /, *iterables: Iterable[object], **options: Any) -> Any:
        """Run an activity for each of these items as one job, with the commit."""
        return self._write_job(many_start(self._app, activity, iterables, options))

    # overloads: start, StartOptions
    # fmt: off
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: str | None = ...,
        start_signal_args: Sequence[object] = ..., **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, None],
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: Method[W, *Ss, None], start_signal_args: tuple[*Ss],
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, A, None],
        start_signal_args: list[A], **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: NotUnaryMethod[W, object], start_signal_args: UncheckedList,
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[W]: ...
    @overload
    def start_workflow(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        start_signal: AnyMethod[None] | None = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> OutboxHandle[Any]: ...
    # fmt: on
    def start_workflow(
        self, workflow: object, /, *values: object, **options: object
    ) -> OutboxHandle[W]:
        """Start a workflow with the commit. With `start_signal`, signal it too."""
        handle = self._write(self._client.start_workflow, workflow, *values, **options)
        return OutboxHandle(self, handle)

    # overloads: activity, StandaloneOptions
    # fmt: off
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    @overload
    def start_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[StandaloneOptions]
    ) -> None: ...
    # fmt: on
    def start_activity(self, activity: object, /, *values: object, **options: object) -> None:
        """Start a standalone activity with the commit."""
        self._write(self._client.start_activity, activity, *values, **options)

    def get_workflow_handle(
        self, workflow_id: str, **options: Unpack[HandleOptions]
    ) -> OutboxHandle[Any]:
        """A handle by id, to signal or cancel with the commit."""
        return OutboxHandle(self, self._client.get_workflow_handle(workflow_id, **options))

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> OutboxHandle[W]:
        """A handle that knows the names and types of the workflow's signals."""
        handle = self._client.get_workflow_handle_for(workflow, workflow_id, **options)
        return OutboxHandle(self, handle)

    # overloads: schedule, ScheduleOptions
    # fmt: off
    @overload
    def set_schedule(
        self, id: str, target: Run[W, *Ts, R], /, *values: *Ts, **options: Unpack[ScheduleOptions]
    ) -> OutboxScheduleHandle: ...
    @overload
    def set_schedule(
        self, id: str, target: Callable[[*Ts], object], /, *values: *Ts,
        **options: Unpack[ScheduleOptions]
    ) -> OutboxScheduleHandle: ...
    @overload
    def set_schedule(
        self, id: str, target: str, /, *values: object, **options: Unpack[ScheduleOptions]
    ) -> OutboxScheduleHandle: ...
    # fmt: on
    def set_schedule(
        self, id: str, target: object, /, *values: object, **options: object
    ) -> OutboxScheduleHandle:
        """Create or replace a schedule with the commit. A bad one raises `ValueError` now."""
        handle = self._write(self._client.set_schedule, id, target, *values, **options)
        return OutboxScheduleHandle(self, handle)

    def get_schedule_handle(self, id: str) -> OutboxScheduleHandle:
        """A handle by id, to pause, unpause or delete with the commit."""
        return OutboxScheduleHandle(self, self._client.get_schedule_handle(id))
