"""The client for coroutines. `./dev generate` writes its overloads and its blocking twin."""

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Unpack, overload

from temporalio import client
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from tenuto._api.async_handles import AsyncActivityHandle, AsyncWorkflowHandle
from tenuto._api.async_schedules import AsyncScheduleHandle
from tenuto._api.proxy import Proxy
from tenuto._api.with_start import StartOperation, WithStartWorkflowOperation
from tenuto._app.application import Application, InNamespace
from tenuto._app.rpc_errors import translated
from tenuto._base.generics import (
    A,
    AnyMethod,
    AnySignal,
    Hint,
    Method,
    NotUnary,
    NotUnaryMethod,
    Options,
    P,
    R,
    Run,
    Ss,
    T,
    Ts,
    UncheckedList,
    W,
)
from tenuto._base.loops import refuse_in_workflow
from tenuto._base.options import for_the_sdk
from tenuto._client.calls import (
    Call,
    check_id,
    handler_call,
    record_of,
    standalone_call,
    start_call,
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
from tenuto._client.starting import start
from tenuto._client.waiting import take_timeout, wait_for
from tenuto._database.open_writes import refuse_amid_writes
from tenuto._definitions.activities import BaseActivity
from tenuto._definitions.batching import BaseBatched
from tenuto._definitions.options import ByNameOptions
from tenuto._features.jobs.ids import start_with_parts
from tenuto._features.jobs.starts import JobStart, job_start
from tenuto._features.limits.rate_routing import route
from tenuto._features.outbox.batched_jobs import awrite_batched, goes_in_a_batch
from tenuto._features.outbox.joining import atell_hooks, transaction_with_writes
from tenuto._features.outbox.recorder import recording_client
from tenuto._features.outbox.recording import write_within
from tenuto._features.outbox.terms import Terms
from tenuto._features.schedules.building import build_at_run_time
from tenuto._features.schedules.declaring import ScheduleOptions
from tenuto._features.schedules.replacing import set_mark
from tenuto._sdk.service import adopt_start_operation


class AsyncClient:
    """Starts workflows and jobs, and finds those that exist. Get it from `Temporal.aclient`.

    It is a cheap view of the process's one connection.
    """

    _is_direct = True

    def __init__(self, app: Application) -> None:
        refuse_in_workflow()
        self._app = app

    @property
    def sdk(self) -> client.Client:
        """The SDK's client on the same connection, for all that this class leaves out."""
        connection = self._app.connection
        return connection.client if self._is_direct else recording_client(connection)

    def for_namespace(self, name: str) -> "AsyncClient":
        """The same client for another namespace of the server, with the same keys and context."""
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"A namespace's name is text such as 'billing', not {name!r}.")
        return AsyncClient(InNamespace(self._app, name.strip()))

    @overload
    async def enqueue(
        self, activity: BaseActivity[P, Any, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncWorkflowHandle[Any, T]: ...
    @overload
    async def enqueue(
        self, activity: BaseBatched[P], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    @overload
    async def enqueue(
        self, activity: str, /, *args: object, **options: Unpack[ByNameOptions]
    ) -> AsyncWorkflowHandle[Any, Any]: ...
    async def enqueue(self, activity: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run an activity in the background as a job, and return the job's handle.

        After uncommitted writes it is sent with their commit. `activity.with_options` takes its
        options. For another app's job, pass its name, and its `task_queue` and options here.
        """
        if goes_in_a_batch(job := job_start(self._app, activity, args, kwargs)):
            return await awrite_batched(job)
        handle = await self._enqueue(job)
        return None if job.batching else handle

    # overloads: start, StartOptions
    # fmt: off
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: str | None = ...,
        start_signal_args: Sequence[object] = ..., **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, None],
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: Method[W, *Ss, None], start_signal_args: tuple[*Ss],
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, A, None],
        start_signal_args: list[A], **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: NotUnaryMethod[W, object], start_signal_args: UncheckedList,
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[W, R]: ...
    @overload
    async def start_workflow(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        start_signal: AnyMethod[None] | None = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[StartOptions]
    ) -> AsyncWorkflowHandle[Any, Any]: ...
    # fmt: on
    # twin: starts work
    async def start_workflow(
        self, workflow: AnyMethod[R], /, *values: object, **options: object
    ) -> AsyncWorkflowHandle[W, R]:
        """Start a workflow under an `id` of your choice, and return its handle.

        With `start_signal`, signal it too, and start it only if it isn't running. Arguments that
        the workflow could not read raise `TypeError` before anything is sent.

        The other options are the SDK's, such as `task_queue`, `start_delay`, `execution_timeout`,
        `id_reuse_policy`, `id_conflict_policy`, `retry_policy`, `memo`, `search_attributes` and
        `priority`. A duration may be seconds.
        """
        return await self._start_workflow(workflow, values, options)

    # overloads: start, ExecuteOptions
    # fmt: off
    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: str | None = ...,
        start_signal_args: Sequence[object] = ..., **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, None],
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: Method[W, *Ss, None], start_signal_args: tuple[*Ss],
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str, start_signal: Method[W, A, None],
        start_signal_args: list[A], **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *values: *Ts, id: str,
        start_signal: NotUnaryMethod[W, object], start_signal_args: UncheckedList,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: Run[W, *Ts, R], /, *, id: str, args: tuple[*Ts],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: Run[W, A, R], /, *, id: str, args: list[A],
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: NotUnaryMethod[W, Awaitable[R]], /, *, id: str, args: UncheckedList,
        start_signal: AnySignal[W] = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> R: ...
    @overload
    async def execute_workflow(
        self, workflow: str, /, *values: object, id: str, args: Sequence[object] = ...,
        start_signal: AnyMethod[None] | None = ..., start_signal_args: Sequence[object] = ...,
        **options: Unpack[ExecuteOptions]
    ) -> Any: ...
    # fmt: on
    # twin: starts work
    async def execute_workflow(
        self, workflow: AnyMethod[R], /, *values: object, **options: object
    ) -> R:
        """Start a workflow and wait for its result, for 20 s unless `timeout` says otherwise."""
        timeout = take_timeout(options)
        handle: AsyncWorkflowHandle[object, R] = await self._start_workflow(
            workflow, values, options
        )
        return await handle.result(timeout=timeout)

    # overloads: handler, UpdateOptions
    # fmt: off
    @overload
    async def execute_update_with_start_workflow(
        self, update: Method[W, *Ts, T], /, *values: *Ts,
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update_with_start_workflow(
        self, update: Method[W, *Ts, T], /, *, args: tuple[*Ts],
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update_with_start_workflow(
        self, update: Method[W, A, T], /, *, args: list[A],
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update_with_start_workflow(
        self, update: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update_with_start_workflow(
        self, update: str, /, *values: object, args: Sequence[object] = ...,
        start_workflow_operation: StartOperation[W, Any], **options: Unpack[UpdateOptions]
    ) -> Any: ...
    # fmt: on
    # twin: starts work
    async def execute_update_with_start_workflow(
        self,
        update: AnyMethod[T],
        /,
        *values: object,
        start_workflow_operation: StartOperation[W, Any],
        **options: object,
    ) -> T:
        """Run an update and return its result, starting the workflow first if need be."""
        refuse_amid_writes("An update-with-start")
        timeout, workflow = take_timeout(options), None
        headers: Mapping[str, Payload] = {}
        operation: client.WithStartWorkflowOperation[W, object]
        if isinstance(own := start_workflow_operation, WithStartWorkflowOperation):
            opening = start_call(self._app, own._workflow, own._args, own._options)
            operation = client.WithStartWorkflowOperation(opening.name, **opening.options)
            workflow, headers = opening.workflow, opening.headers
        else:
            operation = own
        call = handler_call(self._app, workflow, "update", update, values, options)
        call = dataclasses.replace(call, headers={**headers, **call.headers})
        result: T = await wait_for(
            lambda: call.send(
                self.sdk.execute_update_with_start_workflow, start_workflow_operation=operation
            ),
            self._app.connection,
            adopt_start_operation(operation),
            timeout,
        )
        return result

    # overloads: activity, StandaloneOptions
    # fmt: off
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str,
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[T]: ...
    @overload
    async def start_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[StandaloneOptions]
    ) -> AsyncActivityHandle[Any]: ...
    # fmt: on
    # twin: starts work
    async def start_activity(
        self, activity: AnyMethod[T], /, *values: object, **options: object
    ) -> AsyncActivityHandle[T]:
        """Start a standalone activity, which has no workflow, and return its handle."""
        return await self._start_activity(activity, values, options)

    # overloads: activity, ExecuteStandaloneOptions
    # fmt: off
    @overload
    async def execute_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *values: *Ts, id: str,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: Callable[[*Ts], Awaitable[T]], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: Callable[[A], Awaitable[T]], /, *, id: str, args: list[A],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: NotUnary[Awaitable[T]], /, *, id: str, args: UncheckedList,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: Callable[[*Ts], T], /, *values: *Ts, id: str,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: Callable[[*Ts], T], /, *, id: str, args: tuple[*Ts],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: Callable[[A], T], /, *, id: str, args: list[A],
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: NotUnary[T], /, *, id: str, args: UncheckedList,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> T: ...
    @overload
    async def execute_activity(
        self, activity: str, /, *values: object, id: str, args: Sequence[object] = ...,
        **options: Unpack[ExecuteStandaloneOptions]
    ) -> Any: ...
    # fmt: on
    # twin: starts work
    async def execute_activity(
        self, activity: AnyMethod[T], /, *values: object, **options: object
    ) -> T:
        """Run a standalone activity, and wait for its result."""
        timeout = take_timeout(options)
        handle: AsyncActivityHandle[T] = await self._start_activity(activity, values, options)
        return await handle.result(timeout=timeout)

    def get_activity_handle(
        self, activity_id: str, *, run_id: str | None = None, result_type: Hint = None
    ) -> AsyncActivityHandle[Any]:
        """A standalone activity's handle by id. No call is made."""
        check_id(activity_id)
        handle = self.sdk.get_activity_handle(activity_id, run_id=run_id, result_type=result_type)
        return AsyncActivityHandle(self._app, handle)

    def get_workflow_handle(
        self, workflow_id: str, *, result_type: type | None = None, **options: Unpack[HandleOptions]
    ) -> AsyncWorkflowHandle[Any, Any]:
        """A workflow's handle by id. No call is made, so the workflow need not exist."""
        check_id(workflow_id)
        handle = self.sdk.get_workflow_handle(workflow_id, result_type=result_type, **options)
        own: AsyncWorkflowHandle[Any, Any] = AsyncWorkflowHandle(self._app, handle, None)
        own._returns = result_type
        return own

    def get_workflow_handle_for(
        self, workflow: Run[W, *Ts, R], workflow_id: str, **options: Unpack[HandleOptions]
    ) -> AsyncWorkflowHandle[W, R]:
        """A handle that knows the workflow's result type and the names of its handlers."""
        check_id(workflow_id)
        record = record_of(workflow)
        returns = record.signature.returns
        handle = self.sdk.get_workflow_handle(workflow_id, result_type=returns, **options)
        return AsyncWorkflowHandle(self._app, handle, record)

    # twin: the same
    def proxy(self, workflow: type, workflow_id: str) -> Any:
        """The workflow's signals, queries and updates as methods."""
        return Proxy(record_of(workflow), self.get_workflow_handle_for(workflow, workflow_id))

    async def list_workflows(
        self, query: str | None = None, **options: Unpack[ListOptions]
    ) -> AsyncIterator[client.WorkflowExecution]:
        """The workflows that match a visibility query, fetched a page at a time."""
        with self._translated():
            async for execution in self.sdk.list_workflows(query, **for_the_sdk(options)):
                yield execution

    async def count_workflows(
        self, query: str | None = None, **options: Unpack[RpcOptions]
    ) -> client.WorkflowExecutionCount:
        """How many workflows match a visibility query."""
        with self._translated():
            return await self.sdk.count_workflows(query, **for_the_sdk(options))

    # overloads: schedule, ScheduleOptions
    # fmt: off
    @overload
    async def set_schedule(
        self, id: str, target: Run[W, *Ts, R], /, *values: *Ts, **options: Unpack[ScheduleOptions]
    ) -> AsyncScheduleHandle: ...
    @overload
    async def set_schedule(
        self, id: str, target: Callable[[*Ts], object], /, *values: *Ts,
        **options: Unpack[ScheduleOptions]
    ) -> AsyncScheduleHandle: ...
    @overload
    async def set_schedule(
        self, id: str, target: str, /, *values: object, **options: Unpack[ScheduleOptions]
    ) -> AsyncScheduleHandle: ...
    # fmt: on
    # twin: starts work
    async def set_schedule(
        self, id: str, target: object, /, *values: object, **options: object
    ) -> AsyncScheduleHandle:
        """Create or replace a schedule of a workflow, or of an activity as a job. A pause stays.

        It takes the options of `tenuto.schedule`. A bad `cron` line or `time_zone` raises a
        `ValueError` whose text a form can show.
        """
        refuse_amid_writes("set_schedule")
        schedule = await build_at_run_time(self._app, id, target, values, options)
        with self._translated():
            handle = await self.sdk.create_schedule(id, schedule, memo=set_mark())
        return AsyncScheduleHandle(self._app, handle)

    def get_schedule_handle(self, id: str) -> AsyncScheduleHandle:
        """A schedule's handle by id. No call is made, so the schedule need not exist."""
        check_id(id)
        return AsyncScheduleHandle(self._app, self.sdk.get_schedule_handle(id))

    async def list_schedules(
        self, query: str | None = None
    ) -> AsyncIterator[client.ScheduleListDescription]:
        """The namespace's schedules, fetched a page at a time. The list lags by a moment."""
        with self._translated():
            async for schedule in await self.sdk.list_schedules(query):
                yield schedule

    async def _start_workflow(
        self, workflow: object, values: Sequence[object], options: Options
    ) -> AsyncWorkflowHandle[W, R]:
        return await self._start(start_call(self._app, workflow, values, options))

    async def _enqueue(self, job: JobStart) -> AsyncWorkflowHandle[Any, Any]:
        await atell_hooks(job, "enqueue")
        return await self._send_job(job)

    async def _send_job(self, job: JobStart) -> AsyncWorkflowHandle[Any, Any]:
        if not (within := transaction_with_writes(self._app, "enqueue")):
            return await self._start_job(job)
        recorded = self._recording()._start_job(job)
        handle, request = await write_within(self._app, within, Terms(), recorded)
        return handle._once_sent(request)

    async def _start_job(self, job: JobStart) -> AsyncWorkflowHandle[Any, Any]:
        handle: AsyncWorkflowHandle[Any, Any]
        if job.parts and job.spec:
            with self._translated(job.call.options["id"]):
                started = await start_with_parts(
                    self.sdk, job.call, job.parts, may_ask=self._is_direct
                )
            handle = AsyncWorkflowHandle(self._app, started, None)
            handle._returns, handle._items = RawValue, job.spec.signature
        else:
            handle = await self._start(job.call)
        handle._is_a_job = True
        return handle

    def _recording(self) -> "AsyncClient":
        """A client whose requests are kept for the outbox, and not sent."""
        recording = AsyncClient(self._app)
        recording._is_direct = False
        return recording

    async def _start(self, call: Call) -> AsyncWorkflowHandle[W, R]:
        started = await start(self._app, self.sdk, call)
        handle: AsyncWorkflowHandle[W, R] = AsyncWorkflowHandle(self._app, started, call.workflow)
        handle._returns = call.options.get("result_type")
        return handle

    async def _start_activity(
        self, activity: object, values: Sequence[object], options: Options
    ) -> AsyncActivityHandle[T]:
        refuse_amid_writes("start_activity")
        call = standalone_call(self._app, activity, values, options)
        queue = route(self._app.registry, call.name, call.options["task_queue"])
        with self._translated():
            started = await call.send(self.sdk.start_activity, task_queue=queue)
        return AsyncActivityHandle(self._app, started)

    def _translated(self, workflow_id: str | None = None) -> AbstractContextManager[None]:
        return translated(self._app.connection.endpoint, workflow_id)
