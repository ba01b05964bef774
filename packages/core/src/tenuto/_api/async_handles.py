"""The async client's handles. `./dev generate` writes their overloads and blocking twins."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, Self, Unpack, overload

from temporalio import client
from temporalio.client import WorkflowUpdateStage
from temporalio.service import RPCError

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated, unless_gone
from tenuto._base.durations import Duration
from tenuto._base.errors import ConfigurationError
from tenuto._base.failure_chains import failure_chain
from tenuto._base.generics import (
    A,
    AnyMethod,
    Hint,
    Method,
    NotUnaryMethod,
    R,
    T,
    Ts,
    UncheckedList,
    W,
)
from tenuto._base.options import for_the_sdk
from tenuto._base.refusals import Refusal, WorkflowRefusedError
from tenuto._client.calls import handler_call
from tenuto._client.diagnosis import Diagnosis
from tenuto._client.options import QueryOptions, RpcOptions, UpdateOptions
from tenuto._client.pollers import ACTIVITIES
from tenuto._client.waiting import (
    DEFAULT_WAIT,
    diagnosed,
    take_timeout,
    until_a_worker_answers,
    wait_for,
    why_stuck,
)
from tenuto._database.open_writes import refuse_amid_writes
from tenuto._definitions.records import WorkflowRecord
from tenuto._definitions.signatures import Signature
from tenuto._features.events.following import Follower
from tenuto._features.events.live import State
from tenuto._features.events.live_state import ask_for_state
from tenuto._features.events.messages import Event, Progress
from tenuto._features.in_tests.connection import OfflineConnection
from tenuto._features.jobs.handles import its_present_run, results_of_many
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.states import state_of
from tenuto._features.outbox.receipts import NOT_SENT, Unsent
from tenuto._features.outbox.recorder import Recorded
from tenuto._features.patterns.saga import MEMO_KEY


class AsyncUpdateHandle(Generic[T]):
    """An update that its workflow has accepted."""

    id: str
    """The update's id."""
    workflow_id: str
    """The id of the update's workflow."""

    def __init__(self, app: Application, handle: client.WorkflowUpdateHandle[T]) -> None:
        self._app = app
        self._handle = handle
        self.id = handle.id
        self.workflow_id = handle.workflow_id

    async def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        """Wait for the update's result. When `timeout` runs out, the update goes on."""
        return await wait_for(self._handle.result, self._app.connection, self.workflow_id, timeout)


class AsyncWorkflowHandle(Generic[W, R]):
    """A workflow's handle. Unless it was asked for by `run_id`, calls go to the latest run."""

    id: str
    """The workflow's id."""
    run_id: str | None
    """The run that was started or asked for, else None."""

    def __init__(
        self, app: Application, handle: client.WorkflowHandle[W, R], workflow: WorkflowRecord | None
    ) -> None:
        self._app = app
        self._handle = handle
        self._workflow = workflow
        self.id = handle.id
        self.run_id = handle.run_id or handle.result_run_id
        self._returns: Hint = None
        self._is_a_job = False
        self._unsent: Unsent | None = None
        self._items: Signature | None = None
        """The activity's signature, if this is a job of many items."""

    async def result(
        self,
        *,
        timeout: Duration | None = DEFAULT_WAIT,
        follow_runs: bool = True,
        **options: Unpack[RpcOptions],
    ) -> R:
        """Wait for the result, or raise the SDK's `WorkflowFailureError`.

        When `timeout` runs out, `WaitTimeoutError` says why, and the workflow goes on.
        """
        for_sdk = for_the_sdk(options)

        async def result() -> Any:
            if isinstance(connection := self._app.connection, OfflineConnection):
                return connection.result_of(
                    self.id, self._items.returns if self._items else self._returns
                )
            await self._find_its_run()
            value: Any = await self._handle.result(follow_runs=follow_runs, **for_sdk)
            if self._items is None:
                return value
            sdk = self._app.connection.client
            return await results_of_many(
                sdk, self.id, self._handle.result_run_id, value, self._items.returns
            )

        try:
            value: R = await self._wait(result, timeout, self._has_closed)
            return value
        except client.WorkflowFailureError as error:
            if Refusal.reason_of(error) is not None:
                error.__class__ = WorkflowRefusedError
            error.add_note("\n  ".join([f"workflow {self.id!r}", *failure_chain(error.cause)]))
            with suppress(RPCError, ConfigurationError):
                for report in await (await self._handle.describe()).memo_value(MEMO_KEY, []):
                    error.add_note(report)
            raise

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
        """Send a signal. It returns when the server has it, before the workflow has seen it."""
        refuse_amid_writes("A signal")
        call = handler_call(self._app, self._workflow, "signal", signal, values, options)
        with self._translated():
            await call.send(self._handle.signal)

    # overloads: handler, QueryOptions
    # fmt: off
    @overload
    async def query(
        self, query: Method[W, *Ts, T], /, *values: *Ts, **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    async def query(
        self, query: Method[W, *Ts, T], /, *, args: tuple[*Ts], **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    async def query(
        self, query: Method[W, A, T], /, *, args: list[A], **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    async def query(
        self, query: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    async def query(
        self, query: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[QueryOptions]
    ) -> Any: ...
    # fmt: on
    async def query(self, query: AnyMethod[T], /, *values: object, **options: object) -> T:
        """Ask a worker about the workflow, open or closed."""
        timeout = take_timeout(options)
        call = handler_call(self._app, self._workflow, "query", query, values, options)
        answer: T = await self._wait(
            lambda: until_a_worker_answers(lambda: self._handle.query(call.name, **call.options)),
            timeout,
        )
        return answer

    # overloads: handler, UpdateOptions
    # fmt: off
    @overload
    async def start_update(
        self, update: Method[W, *Ts, T], /, *values: *Ts, wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions]
    ) -> AsyncUpdateHandle[T]: ...
    @overload
    async def start_update(
        self, update: Method[W, *Ts, T], /, *, args: tuple[*Ts],
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> AsyncUpdateHandle[T]: ...
    @overload
    async def start_update(
        self, update: Method[W, A, T], /, *, args: list[A],
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> AsyncUpdateHandle[T]: ...
    @overload
    async def start_update(
        self, update: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> AsyncUpdateHandle[T]: ...
    @overload
    async def start_update(
        self, update: str, /, *values: object, args: Sequence[object] = ...,
        wait_for_stage: WorkflowUpdateStage = ..., **options: Unpack[UpdateOptions]
    ) -> AsyncUpdateHandle[Any]: ...
    # fmt: on
    async def start_update(
        self,
        update: AnyMethod[T],
        /,
        *values: object,
        wait_for_stage: WorkflowUpdateStage = WorkflowUpdateStage.ACCEPTED,
        **options: object,
    ) -> AsyncUpdateHandle[T]:
        """Send an update and wait until it is accepted or rejected."""
        refuse_amid_writes("An update")
        timeout, options["wait_for_stage"] = take_timeout(options), wait_for_stage
        call = handler_call(self._app, self._workflow, "update", update, values, options)
        started = await self._wait(lambda: call.send(self._handle.start_update), timeout)
        return AsyncUpdateHandle(self._app, started)

    # overloads: handler, UpdateOptions
    # fmt: off
    @overload
    async def execute_update(
        self, update: Method[W, *Ts, T], /, *values: *Ts, **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update(
        self, update: Method[W, *Ts, T], /, *, args: tuple[*Ts], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update(
        self, update: Method[W, A, T], /, *, args: list[A], **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update(
        self, update: NotUnaryMethod[W, Awaitable[T] | T], /, *, args: UncheckedList,
        **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update(
        self, update: str, /, *values: object, args: Sequence[object] = ...,
        **options: Unpack[UpdateOptions]
    ) -> Any: ...
    # fmt: on
    async def execute_update(
        self, update: AnyMethod[T], /, *values: object, **options: object
    ) -> T:
        """Send an update and wait for its result."""
        refuse_amid_writes("An update")
        timeout = take_timeout(options)
        call = handler_call(self._app, self._workflow, "update", update, values, options)
        result: T = await self._wait(lambda: call.send(self._handle.execute_update), timeout)
        return result

    async def describe(self, **options: Unpack[RpcOptions]) -> client.WorkflowExecutionDescription:
        """What the server knows of it: its status, its times and what is pending."""
        await self._until_sent()
        with self._translated():
            return await self._handle.describe(**for_the_sdk(options))

    async def state(self) -> JobState:
        """Where a job is in its life just now. It waits neither for the outbox nor for a worker."""
        if isinstance(connection := self._app.connection, OfflineConnection):
            return connection.state_of(self.id)
        with self._translated():
            if self._unsent:
                if not (sent := await self._unsent.handle_if_sent()):
                    return JobState.UNSENT
                self._handle, self._unsent = sent, None
            return await state_of(self._app, await (await self._of_its_own_job()).describe())

    async def progress(self, *, timeout: Duration | None = DEFAULT_WAIT) -> Progress | None:
        """The latest of `set_progress`, `map` and `enqueue_many`, or None. A worker answers."""
        await self._until_sent()

        async def ask() -> State:
            return await ask_for_state(self._app.connection.client, await self._handle.describe())

        return (await self._wait(lambda: until_a_worker_answers(ask), timeout)).progress

    async def events(
        self, after: int | None = None, *, timeout: Duration | None = None
    ) -> AsyncIterator[Event]:
        """What it has published, in order, and then each new event until the workflow ends.

        `after` is the id of the last event that the reader has. If no event comes for `timeout`,
        `WaitTimeoutError` says why. A worker answers.
        """
        if not isinstance(after, int | None):
            raise TypeError(f"after must be the id of an event, not {after!r}.")
        await self._until_sent()
        run_id = self._handle.run_id or self._handle.result_run_id
        follower = Follower(self._app.connection, self.id, run_id, after or 0)
        async for event in follower.events(timeout):
            yield event

    async def cancel(self, *, reason: str = "", **options: Unpack[RpcOptions]) -> None:
        """Ask the workflow to stop. It can clean up first."""
        refuse_amid_writes("A cancellation")
        with self._translated():
            await (await self._of_its_own_job()).cancel(reason=reason, **for_the_sdk(options))

    async def terminate(
        self, *details: object, reason: str | None = None, **options: Unpack[RpcOptions]
    ) -> None:
        """End the workflow at once. None of its code runs."""
        refuse_amid_writes("A termination")
        with self._translated():
            await (await self._of_its_own_job()).terminate(
                *details, reason=reason, **for_the_sdk(options)
            )

    async def fetch_history(self, **options: object) -> client.WorkflowHistory:
        """All the events of the run so far. It takes the SDK's options."""
        await self._until_sent()
        with self._translated():
            return await self._handle.fetch_history(**for_the_sdk(options))

    # twin: the same
    def __repr__(self) -> str:
        return f"<handle of workflow {self.id!r}>"

    def _translated(self) -> AbstractContextManager[None]:
        return translated(self._app.connection.endpoint, self.id)

    async def _wait(
        self,
        answer: Callable[[], Awaitable[T]],
        timeout: Duration | None,
        has_come: Callable[[], Awaitable[bool]] | None = None,
    ) -> T:
        return await wait_for(answer, self._app.connection, self.id, timeout, self._why, has_come)

    async def _why(self) -> str:
        return NOT_SENT if self._unsent else await why_stuck(self._app.connection.client, self.id)

    async def _has_closed(self) -> bool:
        sdk, run_id = self._app.connection.client, self._handle.result_run_id
        run = sdk.get_workflow_handle(self.id, run_id=run_id)
        found = None if self._unsent else await unless_gone(run.describe())
        return bool(found and found.close_time)

    def _once_sent(self, start: Recorded) -> Self:
        """Turn the handle of a job that is in the outbox into one that waits for it to be sent."""
        sdk, self._is_a_job = self._app.connection.client, True
        self._handle, self.run_id = (
            sdk.get_workflow_handle(self.id, result_type=self._returns),
            None,
        )
        self._unsent = (
            None if self._app.is_offline else Unsent(self._app, start.request, self._returns)
        )
        return self

    async def _of_its_own_job(self) -> client.WorkflowHandle[Any, Any]:
        await self._until_sent()
        run_id = self._handle.result_run_id or self._handle.run_id
        if not (self._is_a_job and run_id) or self._app.is_offline:
            return self._handle
        return await its_present_run(self._app.connection.client, self.id, run_id)

    async def _until_sent(self) -> None:
        if self._unsent:
            await self._wait(self._find_its_run, DEFAULT_WAIT)

    async def _find_its_run(self) -> None:
        if self._unsent:
            self._handle = await self._unsent.handle()
            self._unsent = None


class AsyncActivityHandle(Generic[T]):
    """A standalone activity's handle."""

    id: str
    """The activity's id."""
    run_id: str | None
    """The run that was started or asked for, else None."""

    def __init__(self, app: Application, handle: client.ActivityHandle[T]) -> None:
        self._app = app
        self._handle = handle
        self.id = handle.id
        self.run_id = handle.run_id

    async def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        """Wait for the result. When `timeout` runs out, the activity goes on."""
        connection = self._app.connection
        return await wait_for(self._handle.result, connection, self.id, timeout, self._why)

    async def describe(self) -> client.ActivityExecutionDescription:
        """What the server knows of it: its status, its attempt and its last failure."""
        with translated(self._app.connection.endpoint, self.id):
            return await self._handle.describe()

    async def cancel(self, *, reason: str | None = None) -> None:
        """Ask it to stop. A running attempt hears of it with its next heartbeat."""
        refuse_amid_writes("A cancellation")
        with translated(self._app.connection.endpoint, self.id):
            await self._handle.cancel(reason=reason)

    async def _why(self) -> str:
        async def explain(job: client.ActivityExecutionDescription) -> str:
            diagnosis = Diagnosis(self._app.connection.client)
            no_worker = await diagnosis.queue(job.task_queue, ACTIVITIES)
            return no_worker or f"It is on attempt {job.attempt}."

        return await diagnosed(self._handle.describe(), explain)
