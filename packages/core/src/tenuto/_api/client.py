"""The blocking twin of async_client.py. `./dev generate` writes it."""

# mypy: disable-error-code="no-any-return"
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Unpack, overload

from temporalio import client

from tenuto._api.async_client import AsyncClient
from tenuto._api.client_extras import ClientExtras
from tenuto._api.handles import ActivityHandle, WorkflowHandle
from tenuto._api.proxy import Proxy
from tenuto._api.schedules import ScheduleHandle
from tenuto._api.with_start import StartOperation
from tenuto._base.generics import (
    A,
    AnyMethod,
    AnySignal,
    Hint,
    Method,
    NotUnary,
    NotUnaryMethod,
    R,
    Run,
    Ss,
    T,
    Ts,
    UncheckedList,
    W,
)
from tenuto._client.bridge import block, block_with_context, iterate
from tenuto._client.calls import (
    record_of,
)
from tenuto._client.options import (
    ExecuteOptions,
    ExecuteStandaloneOptions,
    HandleOptions,
    ListOptions,
    RpcOptions,
    StandaloneOptions,
    StartOptions,
    UpdateOptions,
)
from tenuto._features.schedules.declaring import ScheduleOptions


class Client(ClientExtras):
    """Starts workflows and jobs, and finds those that exist. Get it from `Temporal.client`.

    It is a cheap view of the process's one connection.
    """

    def __init__(self, original: AsyncClient) -> None:
        self._async = original

    @property
    def sdk(self) -> client.Client:
        """The SDK's client on the same connection, for all that this class leaves out."""
        return self._async.sdk

    def for_namespace(self, name: str) -> "Client":
        """The same client for another namespace of the server, with the same keys and context."""
        return Client(self._async.for_namespace(name))

    # overloads: start, StartOptions
    # fmt: off
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: str | None = ...,
        start_signal_args: Sequence[object] = ..., **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, None],
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: Method[W, *Ss, None], start_signal_args: tuple[*Ss],
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, A, None],
        start_signal_args: list[A], **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: NotUnaryMethod[W, object], start_signal_args: UncheckedList,
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[W, R]: ...
    @overload
    def start_workflow(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        start_signal: AnyMethod[None] | None = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> WorkflowHandle[Any, Any]: ...
    # fmt: on
    def start_workflow(
        self, workflow: AnyMethod[R], /, *values: object, **options: object
    ) -> WorkflowHandle[W, R]:
        """Start a workflow under an `id` of your choice, and return its handle.

        With `start_signal`, signal it too, and start it only if it isn't running. Arguments that
        the workflow could not read raise `TypeError` before anything is sent.

        The other options are the SDK's, such as `task_queue`, `start_delay`, `execution_timeout`,
        `id_reuse_policy`, `id_conflict_policy`, `retry_policy`, `memo`, `search_attributes` and
        `priority`. A duration may be seconds.
        """
        return WorkflowHandle(
            block_with_context(
                self._async._app, self._async.start_workflow, workflow, *values, **options
            )
        )

    # overloads: start, ExecuteOptions
    # fmt: off
    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: str | None = ...,
        start_signal_args: Sequence[object] = ..., **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, None],
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: Method[W, *Ss, None], start_signal_args: tuple[*Ss],
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, A, None],
        start_signal_args: list[A], **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: NotUnaryMethod[W, object], start_signal_args: UncheckedList,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    def execute_workflow(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        start_signal: AnyMethod[None] | None = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> Any: ...
    # fmt: on
    def execute_workflow(self, workflow: AnyMethod[R], /, *values: object, **options: object) -> R:
        """Start a workflow and wait for its result, for 20 s unless `timeout` says otherwise."""
        return block_with_context(
            self._async._app, self._async.execute_workflow, workflow, *values, **options
        )

    # overloads: handler, UpdateOptions
    # fmt: off
    @overload
    def execute_update_with_start_workflow(
        self, update: Method[W, *Ts, T], /, *values: *Ts,
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update_with_start_workflow(
        self, update: Method[W, *Ts, T], /, *, args: tuple[*Ts],
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update_with_start_workflow(
        self, update: Method[W, A, T], /, *, args: list[A],
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update_with_start_workflow(
        self, update: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    def execute_update_with_start_workflow(
        self, update: str, /, *values: object, args: Sequence[object] = ...,
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> Any: ...
    # fmt: on
    def execute_update_with_start_workflow(
        self,
        update: AnyMethod[T],
        /,
        *values: object,
        start_workflow_operation: StartOperation[W, Any],
        **options: object,
    ) -> T:
        """Run an update and return its result, starting the workflow first if need be."""
        return block_with_context(
            self._async._app,
            self._async.execute_update_with_start_workflow,
            update,
            *values,
            start_workflow_operation=start_workflow_operation,
            **options,
        )

    # overloads: activity, StandaloneOptions
    # fmt: off
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[T]: ...
    @overload
    def start_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[StandaloneOptions]
    ) -> ActivityHandle[Any]: ...
    # fmt: on
    def start_activity(
        self, activity: AnyMethod[T], /, *values: object, **options: object
    ) -> ActivityHandle[T]:
        """Start a standalone activity, which has no workflow, and return its handle."""
        return ActivityHandle(
            block_with_context(
                self._async._app, self._async.start_activity, activity, *values, **options
            )
        )

    # overloads: activity, ExecuteStandaloneOptions
    # fmt: off
    @overload
    def execute_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    def execute_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> Any: ...
    # fmt: on
    def execute_activity(self, activity: AnyMethod[T], /, *values: object, **options: object) -> T:
        """Run a standalone activity, and wait for its result."""
        return block_with_context(
            self._async._app, self._async.execute_activity, activity, *values, **options
        )

    def get_activity_handle(
        self, activity_id: str, *, run_id: str | None = None, result_type: Hint = None
    ) -> ActivityHandle[Any]:
        """A standalone activity's handle by id. No call is made."""
        return ActivityHandle(
            self._async.get_activity_handle(activity_id, run_id=run_id, result_type=result_type)
        )

    def get_workflow_handle(
        self, workflow_id: str, *, result_type: type | None = None, **options: Unpack[HandleOptions]
    ) -> WorkflowHandle[Any, Any]:
        """A workflow's handle by id. No call is made, so the workflow need not exist."""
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
        return iterate(self._async.list_workflows(query, **options))

    def count_workflows(
        self, query: str | None = None, **options: Unpack[RpcOptions]
    ) -> client.WorkflowExecutionCount:
        """How many workflows match a visibility query."""
        return block(self._async.count_workflows, query, **options)

    # overloads: schedule, ScheduleOptions
    # fmt: off
    @overload
    def set_schedule(
        self, id: str, target: Run[W, *Ts, R], /, *values: *Ts, **options: Unpack[ScheduleOptions]
    ) -> ScheduleHandle: ...
    @overload
    def set_schedule(
        self, id: str, target: Callable[[*Ts], object], /, *values: *Ts,
        **options: Unpack[ScheduleOptions]
    ) -> ScheduleHandle: ...
    @overload
    def set_schedule(
        self, id: str, target: str, /, *values: object, **options: Unpack[ScheduleOptions]
    ) -> ScheduleHandle: ...
    # fmt: on
    def set_schedule(
        self, id: str, target: object, /, *values: object, **options: object
    ) -> ScheduleHandle:
        """Create or replace a schedule of a workflow, or of an activity as a job. A pause stays.

        It takes the options of `tenuto.schedule`. A bad `cron` line or `time_zone` raises a
        `ValueError` whose text a form can show.
        """
        return ScheduleHandle(
            block_with_context(
                self._async._app, self._async.set_schedule, id, target, *values, **options
            )
        )

    def get_schedule_handle(self, id: str) -> ScheduleHandle:
        """A schedule's handle by id. No call is made, so the schedule need not exist."""
        return ScheduleHandle(self._async.get_schedule_handle(id))

    def list_schedules(self, query: str | None = None) -> Iterator[client.ScheduleListDescription]:
        """The namespace's schedules, fetched a page at a time. The list lags by a moment."""
        return iterate(self._async.list_schedules(query))
