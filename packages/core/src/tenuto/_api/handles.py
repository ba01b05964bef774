"""The blocking twin of async_handles.py. `./dev generate` writes it."""

# mypy: disable-error-code="no-any-return"
from collections.abc import Awaitable, Iterator, Sequence
from typing import Any, Generic, Unpack, overload

from temporalio import client
from temporalio.client import WorkflowUpdateStage

from tenuto._api.async_handles import AsyncActivityHandle, AsyncUpdateHandle, AsyncWorkflowHandle
from tenuto._base.durations import Duration
from tenuto._base.generics import A, AnyMethod, Method, NotUnaryMethod, R, T, Ts, UncheckedList, W
from tenuto._client.bridge import block, iterate
from tenuto._client.options import QueryOptions, RpcOptions, UpdateOptions
from tenuto._client.waiting import (
    DEFAULT_WAIT,
)
from tenuto._features.events.messages import Event, Progress
from tenuto._features.jobs.job import JobState


class UpdateHandle(Generic[T]):
    """An update that its workflow has accepted."""

    id: str
    """The update's id."""
    workflow_id: str
    """The id of the update's workflow."""

    def __init__(self, original: AsyncUpdateHandle[T]) -> None:
        self._async = original
        self.id = original.id
        self.workflow_id = original.workflow_id

    def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        """Wait for the update's result. When `timeout` runs out, the update goes on."""
        return block(self._async.result, timeout=timeout)


class WorkflowHandle(Generic[W, R]):
    """A workflow's handle. Unless it was asked for by `run_id`, calls go to the latest run."""

    id: str
    """The workflow's id."""
    run_id: str | None
    """The run that was started or asked for, else None."""

    def __init__(self, original: AsyncWorkflowHandle[W, R]) -> None:
        self._async = original
        self.id = original.id
        self.run_id = original.run_id

    def result(
        self,
        *,
        timeout: Duration | None = DEFAULT_WAIT,
        follow_runs: bool = True,
        **options: Unpack[RpcOptions],
    ) -> R:
        """Wait for the result, or raise the SDK's `WorkflowFailureError`.

        When `timeout` runs out, `WaitTimeoutError` says why, and the workflow goes on.
        """
        return block(self._async.result, timeout=timeout, follow_runs=follow_runs, **options)

    # overloads: handler, RpcOptions
    # fmt: off
    @overload
    def signal(
        self, signal: Method[W, *Ts, None], /, *values: *Ts, **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: Method[W, *Ts, None], /, *, args: tuple[*Ts], **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: Method[W, A, None], /, *, args: list[A], **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: NotUnaryMethod[W, Awaitable[None] | None], /, *, args: UncheckedList,
        **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    def signal(
        self, signal: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[RpcOptions]
    ) -> None: ...
    # fmt: on
    def signal(self, signal: AnyMethod[None], /, *values: object, **options: object) -> None:
        """Send a signal. It returns when the server has it, before the workflow has seen it."""
        block(self._async.signal, signal, *values, **options)

    # overloads: handler, QueryOptions
    # fmt: off
    @overload
    def query(
        self, query: Method[W, *Ts, T], /, *values: *Ts, **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    def query(
        self, query: Method[W, *Ts, T], /, *, args: tuple[*Ts], **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    def query(
        self, query: Method[W, A, T], /, *, args: list[A], **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    def query(
        self, query: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    def query(
        self, query: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[QueryOptions]
    ) -> Any: ...
    # fmt: on
    def query(self, query: AnyMethod[T], /, *values: object, **options: object) -> T:
        """Ask a worker about the workflow, open or closed."""
        return block(self._async.query, query, *values, **options)

    # overloads: handler, UpdateOptions
    # fmt: off
    @overload
    def start_update(
        self, update: Method[W, *Ts, T], /, *values: *Ts, wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions]
    ) -> UpdateHandle[T]: ...
    @overload
    def start_update(
        self, update: Method[W, *Ts, T], /, *, args: tuple[*Ts],
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> UpdateHandle[T]: ...
    @overload
    def start_update(
        self, update: Method[W, A, T], /, *, args: list[A],
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> UpdateHandle[T]: ...
    @overload
    def start_update(
        self, update: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> UpdateHandle[T]: ...
    @overload
    def start_update(
        self, update: str, /, *values: object, args: Sequence[object] = ...,
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> UpdateHandle[Any]: ...
    # fmt: on
    def start_update(
        self,
        update: AnyMethod[T],
        /,
        *values: object,
        wait_for_stage: WorkflowUpdateStage = WorkflowUpdateStage.ACCEPTED,
        **options: object,
    ) -> UpdateHandle[T]:
        """Send an update and wait until it is accepted or rejected."""
        return UpdateHandle(
            block(
                self._async.start_update, update, *values, wait_for_stage=wait_for_stage, **options
            )
        )

    # overloads: handler, UpdateOptions
    # fmt: off
    @overload
    def execute_update(
        self, update: Method[W, *Ts, T], /, *values: *Ts, **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update(
        self, update: Method[W, *Ts, T], /, *, args: tuple[*Ts], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update(
        self, update: Method[W, A, T], /, *, args: list[A], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update(
        self, update: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update(
        self, update: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[UpdateOptions]
    ) -> Any: ...
    # fmt: on
    def execute_update(self, update: AnyMethod[T], /, *values: object, **options: object) -> T:
        """Send an update and wait for its result."""
        return block(self._async.execute_update, update, *values, **options)

    def describe(self, **options: Unpack[RpcOptions]) -> client.WorkflowExecutionDescription:
        """What the server knows of it: its status, its times and what is pending."""
        return block(self._async.describe, **options)

    def state(self) -> JobState:
        """Where a job is in its life just now. It waits neither for the outbox nor for a worker."""
        return block(
            self._async.state,
        )

    def progress(self, *, timeout: Duration | None = DEFAULT_WAIT) -> Progress | None:
        """The latest of `set_progress`, `map` and `enqueue_many`, or None. A worker answers."""
        return block(self._async.progress, timeout=timeout)

    def events(
        self, after: int | None = None, *, timeout: Duration | None = None
    ) -> Iterator[Event]:
        """What it has published, in order, and then each new event until the workflow ends.

        `after` is the id of the last event that the reader has. If no event comes for `timeout`,
        `WaitTimeoutError` says why. A worker answers.
        """
        return iterate(self._async.events(after, timeout=timeout))

    def cancel(self, *, reason: str = "", **options: Unpack[RpcOptions]) -> None:
        """Ask the workflow to stop. It can clean up first."""
        block(self._async.cancel, reason=reason, **options)

    def terminate(
        self, *details: object, reason: str | None = None, **options: Unpack[RpcOptions]
    ) -> None:
        """End the workflow at once. None of its code runs."""
        block(self._async.terminate, *details, reason=reason, **options)

    def fetch_history(self, **options: object) -> client.WorkflowHistory:
        """All the events of the run so far. It takes the SDK's options."""
        return block(self._async.fetch_history, **options)

    def __repr__(self) -> str:
        return f"<handle of workflow {self.id!r}>"


class ActivityHandle(Generic[T]):
    """A standalone activity's handle."""

    id: str
    """The activity's id."""
    run_id: str | None
    """The run that was started or asked for, else None."""

    def __init__(self, original: AsyncActivityHandle[T]) -> None:
        self._async = original
        self.id = original.id
        self.run_id = original.run_id

    def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        """Wait for the result. When `timeout` runs out, the activity goes on."""
        return block(self._async.result, timeout=timeout)

    def describe(self) -> client.ActivityExecutionDescription:
        """What the server knows of it: its status, its attempt and its last failure."""
        return block(
            self._async.describe,
        )

    def cancel(self, *, reason: str | None = None) -> None:
        """Ask it to stop. A running attempt hears of it with its next heartbeat."""
        block(self._async.cancel, reason=reason)
