"""The client for blocking code: the async client's twin, in signatures only."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from temporalio import client

from tenuto._client.asynchronous import AsyncClient
from tenuto._client.blocking_handles import WorkflowHandle
from tenuto._client.bridge import block, block_with_context, warn_of_open_transaction
from tenuto._client.calls import record_of
from tenuto._client.jobs import ActivityHandle
from tenuto._client.options import (
    AnyMethod,
    AnyRun,
    ExecuteJobOptions,
    ExecuteOptions,
    HandleOptions,
    JobOptions,
    ListOptions,
    Method,
    R,
    RpcOptions,
    Run,
    StartOptions,
    T,
    Ts,
    UpdateOptions,
    W,
)
from tenuto._client.proxy import Proxy
from tenuto._client.with_start import StartOperation
from tenuto._definitions.activities import Activity
from tenuto._durations import with_timedeltas

if TYPE_CHECKING:
    from tenuto._application import Application


class Client:
    """A cheap view of the process's one connection. Get it from `Temporal.client`."""

    def __init__(self, app: "Application") -> None:
        self._app = app
        self._async = AsyncClient(app)

    @property
    def sdk(self) -> client.Client:
        """The SDK's client on the same connection. `run` awaits its coroutines."""
        return self._async.sdk

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Wait for a call of the SDK's client: `client.run(client.sdk.list_schedules())`."""
        return block_with_context(self._app, lambda: coroutine)

    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[StartOptions]
    ) -> WorkflowHandle[Any, Any]: ...
    @overload
    def start_workflow(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[StartOptions],
    ) -> WorkflowHandle[Any, R]: ...
    def start_workflow(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Start a workflow and return its handle. With `start_signal`, signal it too."""
        return WorkflowHandle(self._start(self._async.start_workflow, *args, **options))

    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[ExecuteOptions]
    ) -> Any: ...
    @overload
    def execute_workflow(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[ExecuteOptions],
    ) -> R: ...
    def execute_workflow(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Start a workflow and wait for its result."""
        return self._start(self._async.execute_workflow, *args, **options)

    @overload
    def execute_update_with_start_workflow(
        self,
        update: Method[W, *Ts, T],
        /,
        *args: *Ts,
        start_workflow_operation: StartOperation[W, Any],
        **options: Unpack[UpdateOptions],
    ) -> T: ...
    @overload
    def execute_update_with_start_workflow(
        self,
        update: str,
        /,
        *args: Any,
        start_workflow_operation: StartOperation[W, Any],
        **options: Unpack[UpdateOptions],
    ) -> Any: ...
    @overload
    def execute_update_with_start_workflow(
        self,
        update: AnyMethod[T],
        /,
        *,
        args: Sequence[Any],
        start_workflow_operation: StartOperation[W, Any],
        **options: Unpack[UpdateOptions],
    ) -> T: ...
    def execute_update_with_start_workflow(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Run an update and return its result, starting the workflow first if need be."""
        return self._start(self._async.execute_update_with_start_workflow, *args, **options)

    @overload
    def start_activity(
        self,
        activity: Activity[..., Any, T],
        /,
        *values: Any,
        id: str,
        **options: Unpack[JobOptions],
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self,
        activity: str | Callable[..., Any],
        /,
        *values: Any,
        id: str,
        **options: Unpack[JobOptions],
    ) -> ActivityHandle[Any]: ...
    def start_activity(self, *args: Any, **options: Any) -> Any:
        """Start one activity as a background job, with no workflow."""
        return ActivityHandle(self._start(self._async.start_activity, *args, **options))

    @overload
    def execute_activity(
        self,
        activity: Activity[..., Any, T],
        /,
        *values: Any,
        id: str,
        **options: Unpack[ExecuteJobOptions],
    ) -> T: ...
    @overload
    def execute_activity(
        self,
        activity: str | Callable[..., Any],
        /,
        *values: Any,
        id: str,
        **options: Unpack[ExecuteJobOptions],
    ) -> Any: ...
    def execute_activity(self, *args: Any, **options: Any) -> Any:
        """Run one activity as a background job, and wait for its result."""
        return self._start(self._async.execute_activity, *args, **options)

    def get_activity_handle(
        self, activity_id: str, *, run_id: str | None = None, result_type: type | None = None
    ) -> ActivityHandle[Any]:
        """A job's handle by id. No call is made."""
        return ActivityHandle(
            self._async.get_activity_handle(activity_id, run_id=run_id, result_type=result_type)
        )

    def get_workflow_handle(
        self, workflow_id: str, *, result_type: type | None = None, **options: Unpack[HandleOptions]
    ) -> WorkflowHandle[Any, Any]:
        """A handle by id. No call is made."""
        return WorkflowHandle(
            self._async.get_workflow_handle(workflow_id, result_type=result_type, **options)
        )

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> WorkflowHandle[W, R]:
        """A handle that knows the workflow's result type and the names of its handlers."""
        return WorkflowHandle(self._async.get_workflow_handle_for(workflow, workflow_id, **options))

    def proxy(self, workflow: type, workflow_id: str) -> Any:
        """The workflow's signals, queries and updates as methods."""
        return Proxy(record_of(workflow), self.get_workflow_handle_for(workflow, workflow_id))

    def list_workflows(
        self, query: str | None = None, **options: Unpack[ListOptions]
    ) -> Iterator[client.WorkflowExecution]:
        """The workflows that match a visibility query, fetched a page at a time."""
        # The SDK's iterator, since an async generator would be tied to one loop.
        executions = self.sdk.list_workflows(query, **with_timedeltas(options))
        with self._async._translated():
            while execution := block(lambda: _next(executions)):
                yield execution

    def count_workflows(
        self, query: str | None = None, **options: Unpack[RpcOptions]
    ) -> client.WorkflowExecutionCount:
        return block(self._async.count_workflows, query, **options)

    def _start(
        self, call: Callable[..., Coroutine[Any, Any, T]], /, *args: Any, **kwargs: Any
    ) -> T:
        if self._app.framework.in_transaction():
            warn_of_open_transaction()
        return block_with_context(self._app, call, *args, **kwargs)


async def _next(
    executions: client.WorkflowExecutionAsyncIterator,
) -> client.WorkflowExecution | None:
    return await anext(executions, None)
