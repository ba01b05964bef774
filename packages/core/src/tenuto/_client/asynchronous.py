"""The client for coroutines."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Unpack, overload

from temporalio import client

from tenuto import _sdk
from tenuto._client.asynchronous_handles import AsyncWorkflowHandle
from tenuto._client.calls import check_id, handler_call, record_of, start_call
from tenuto._client.failures import translated
from tenuto._client.jobs import AsyncActivityHandle, job_call
from tenuto._client.loops import refuse_in_workflow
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
from tenuto._client.waiting import take_timeout, wait_for
from tenuto._client.with_start import StartOperation, WithStartWorkflowOperation
from tenuto._definitions.activities import Activity
from tenuto._durations import with_timedeltas

if TYPE_CHECKING:
    from tenuto._application import Application


class AsyncClient:
    """A cheap view of the process's one connection. Get it from `Temporal.aclient`."""

    _may_start_eagerly = True

    def __init__(self, app: "Application") -> None:
        refuse_in_workflow()
        self._app = app

    @property
    def sdk(self) -> client.Client:
        """The SDK's client on the same connection, for all that this class leaves out."""
        return self._app.connection.client

    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[Any, Any]: ...
    @overload
    async def start_workflow(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[StartOptions],
    ) -> AsyncWorkflowHandle[Any, R]: ...
    async def start_workflow(self, workflow: Any, /, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Start a workflow and return its handle. With `start_signal`, signal it too."""
        call = start_call(self._app, workflow, args, options)
        if (worker := self._app.latest_worker) and worker.takes_eagerly(call.options):
            call.options.setdefault("request_eager_start", self._may_start_eagerly)
        with self._translated(call.options["id"]):
            started = await self.sdk.start_workflow(call.name, **call.options)
        return AsyncWorkflowHandle(self._app, started, call.workflow)

    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *args: *Ts, id: str, **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: str, /, *args: Any, id: str, **options: Unpack[ExecuteOptions]
    ) -> Any: ...
    @overload
    async def execute_workflow(
        self,
        workflow: AnyRun[R],
        /,
        *,
        args: Sequence[Any],
        id: str,
        **options: Unpack[ExecuteOptions],
    ) -> R: ...
    async def execute_workflow(self, workflow: Any, /, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Start a workflow and wait for its result."""
        timeout = take_timeout(options)
        handle = await self.start_workflow(workflow, *args, **options)
        return await handle.result(timeout=timeout)

    @overload
    async def execute_update_with_start_workflow(
        self,
        update: Method[W, *Ts, T],
        /,
        *args: *Ts,
        start_workflow_operation: StartOperation[W, Any],
        **options: Unpack[UpdateOptions],
    ) -> T: ...
    @overload
    async def execute_update_with_start_workflow(
        self,
        update: str,
        /,
        *args: Any,
        start_workflow_operation: StartOperation[W, Any],
        **options: Unpack[UpdateOptions],
    ) -> Any: ...
    @overload
    async def execute_update_with_start_workflow(
        self,
        update: AnyMethod[T],
        /,
        *,
        args: Sequence[Any],
        start_workflow_operation: StartOperation[W, Any],
        **options: Unpack[UpdateOptions],
    ) -> T: ...
    async def execute_update_with_start_workflow(  # type: ignore[misc]
        self, update: Any, /, *args: Any, **options: Any
    ) -> Any:
        """Run an update and return its result, starting the workflow first if need be."""
        timeout = take_timeout(options)
        operation, workflow = options.pop("start_workflow_operation"), None
        if isinstance(operation, WithStartWorkflowOperation):
            start = start_call(self._app, operation._workflow, operation._args, operation._options)
            operation = client.WithStartWorkflowOperation(start.name, **start.options)
            workflow = start.workflow
        call = handler_call(self._app, workflow, "update", update, args, options)
        return await wait_for(
            lambda: self.sdk.execute_update_with_start_workflow(
                call.name, start_workflow_operation=operation, **call.options
            ),
            self._app.connection,
            _sdk.adopt_start_operation(operation),
            timeout,
        )

    @overload
    async def start_activity(
        self,
        activity: Activity[..., Any, T],
        /,
        *values: Any,
        id: str,
        **options: Unpack[JobOptions],
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self,
        activity: str | Callable[..., Any],
        /,
        *values: Any,
        id: str,
        **options: Unpack[JobOptions],
    ) -> AsyncActivityHandle[Any]: ...
    async def start_activity(self, activity: Any, /, *args: Any, **options: Any) -> Any:
        """Start one activity as a background job, with no workflow."""
        call = job_call(self._app, activity, args, options)
        with self._translated():
            return AsyncActivityHandle(
                self._app, await self.sdk.start_activity(call.name, **call.options)
            )

    @overload
    async def execute_activity(
        self,
        activity: Activity[..., Any, T],
        /,
        *values: Any,
        id: str,
        **options: Unpack[ExecuteJobOptions],
    ) -> T: ...
    @overload
    async def execute_activity(
        self,
        activity: str | Callable[..., Any],
        /,
        *values: Any,
        id: str,
        **options: Unpack[ExecuteJobOptions],
    ) -> Any: ...
    async def execute_activity(self, activity: Any, /, *args: Any, **options: Any) -> Any:
        """Run one activity as a background job, and wait for its result."""
        timeout = take_timeout(options)
        handle = await self.start_activity(activity, *args, **options)
        return await handle.result(timeout=timeout)

    def get_activity_handle(
        self, activity_id: str, *, run_id: str | None = None, result_type: type | None = None
    ) -> AsyncActivityHandle[Any]:
        """A job's handle by id. No call is made."""
        check_id(activity_id)
        hint: Any = result_type
        handle = self.sdk.get_activity_handle(activity_id, run_id=run_id, result_type=hint)
        return AsyncActivityHandle(self._app, handle)

    def get_workflow_handle(
        self, workflow_id: str, *, result_type: type | None = None, **options: Unpack[HandleOptions]
    ) -> AsyncWorkflowHandle[Any, Any]:
        """A handle by id. No call is made."""
        check_id(workflow_id)
        handle = self.sdk.get_workflow_handle(workflow_id, result_type=result_type, **options)
        return AsyncWorkflowHandle(self._app, handle, None)

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> AsyncWorkflowHandle[W, R]:
        """A handle that knows the workflow's result type and the names of its handlers."""
        check_id(workflow_id)
        record = record_of(workflow)
        returns = record.signature.returns
        handle = self.sdk.get_workflow_handle(workflow_id, result_type=returns, **options)
        return AsyncWorkflowHandle(self._app, handle, record)

    def proxy(self, workflow: type, workflow_id: str) -> Any:
        """The workflow's signals, queries and updates as coroutine methods."""
        return Proxy(record_of(workflow), self.get_workflow_handle_for(workflow, workflow_id))

    async def list_workflows(
        self, query: str | None = None, **options: Unpack[ListOptions]
    ) -> AsyncIterator[client.WorkflowExecution]:
        """The workflows that match a visibility query, fetched a page at a time."""
        with self._translated():
            async for execution in self.sdk.list_workflows(query, **with_timedeltas(options)):
                yield execution

    async def count_workflows(
        self, query: str | None = None, **options: Unpack[RpcOptions]
    ) -> client.WorkflowExecutionCount:
        with self._translated():
            return await self.sdk.count_workflows(query, **with_timedeltas(options))

    def _translated(self, workflow_id: str | None = None) -> AbstractContextManager[None]:
        return translated(self._app.connection.endpoint, workflow_id)
