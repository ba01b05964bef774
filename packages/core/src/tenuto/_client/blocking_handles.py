"""The blocking client's handles: twins of the async ones, in signatures only."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Unpack, overload

from temporalio import client
from temporalio.client import WorkflowUpdateStage

from tenuto._client.asynchronous_handles import AsyncUpdateHandle, AsyncWorkflowHandle
from tenuto._client.bridge import block
from tenuto._client.options import (
    AnyMethod,
    Method,
    QueryOptions,
    R,
    RpcOptions,
    T,
    Ts,
    UpdateOptions,
    W,
)
from tenuto._client.waiting import DEFAULT_WAIT
from tenuto._durations import Duration


class UpdateHandle(Generic[T]):
    """An update that its workflow has accepted."""

    def __init__(self, handle: AsyncUpdateHandle[T]) -> None:
        self._async = handle
        self.id = handle.id
        self.workflow_id = handle.workflow_id

    def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        return block(self._async.result, timeout=timeout)


class WorkflowHandle(Generic[W, R]):
    """One workflow. Unless it was asked for by `run_id`, calls go to the latest run."""

    def __init__(self, handle: AsyncWorkflowHandle[W, R]) -> None:
        self._async = handle
        self.id = handle.id
        self.run_id = handle.run_id
        """The run that was started or asked for, else None."""

    def result(
        self,
        *,
        timeout: Duration | None = DEFAULT_WAIT,
        follow_runs: bool = True,
        **options: Unpack[RpcOptions],
    ) -> R:
        """Wait for the result. When `timeout` runs out, the workflow goes on."""
        return block(self._async.result, timeout=timeout, follow_runs=follow_runs, **options)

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
        block(self._async.signal, *args, **options)

    @overload
    def query(
        self, query: Callable[[W, *Ts], T], /, *args: *Ts, **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    def query(self, query: str, /, *args: Any, **options: Unpack[QueryOptions]) -> Any: ...
    @overload
    def query(
        self, query: AnyMethod[T], /, *, args: Sequence[Any], **options: Unpack[QueryOptions]
    ) -> T: ...
    def query(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Ask a worker about the workflow, open or closed."""
        return block(self._async.query, *args, **options)

    @overload
    def start_update(
        self,
        update: Method[W, *Ts, T],
        /,
        *args: *Ts,
        wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions],
    ) -> UpdateHandle[T]: ...
    @overload
    def start_update(
        self,
        update: str,
        /,
        *args: Any,
        wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions],
    ) -> UpdateHandle[Any]: ...
    @overload
    def start_update(
        self,
        update: AnyMethod[T],
        /,
        *,
        args: Sequence[Any],
        wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions],
    ) -> UpdateHandle[T]: ...
    def start_update(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Send an update and wait until it is accepted or rejected."""
        return UpdateHandle(block(self._async.start_update, *args, **options))

    @overload
    def execute_update(
        self, update: Method[W, *Ts, T], /, *args: *Ts, **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update(
        self, update: str, /, *args: Any, **options: Unpack[UpdateOptions]
    ) -> Any: ...
    @overload
    def execute_update(
        self, update: AnyMethod[T], /, *, args: Sequence[Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    def execute_update(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Send an update and wait for its result."""
        return block(self._async.execute_update, *args, **options)

    def describe(self, **options: Unpack[RpcOptions]) -> client.WorkflowExecutionDescription:
        return block(self._async.describe, **options)

    def cancel(self, *, reason: str = "", **options: Unpack[RpcOptions]) -> None:
        """Ask the workflow to stop. It can clean up first."""
        block(self._async.cancel, reason=reason, **options)

    def terminate(
        self, *details: Any, reason: str | None = None, **options: Unpack[RpcOptions]
    ) -> None:
        """End the workflow at once. None of its code runs."""
        block(self._async.terminate, *details, reason=reason, **options)

    def fetch_history(self, **options: Any) -> client.WorkflowHistory:
        return block(self._async.fetch_history, **options)

    def __repr__(self) -> str:
        return repr(self._async)
