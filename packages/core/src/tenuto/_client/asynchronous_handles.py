"""The async client's handles."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, Generic, Unpack, overload

from temporalio import client
from temporalio.client import WorkflowUpdateStage
from temporalio.service import RPCError

from tenuto._client.calls import handler_call
from tenuto._client.chains import failure_chain
from tenuto._client.failures import translated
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
from tenuto._client.waiting import DEFAULT_WAIT, take_timeout, until_a_worker_answers, wait_for
from tenuto._definitions.records import WorkflowRecord
from tenuto._durations import Duration, with_timedeltas
from tenuto._workflow.saga import MEMO_KEY

if TYPE_CHECKING:
    from tenuto._application import Application


class AsyncUpdateHandle(Generic[T]):
    """An update that its workflow has accepted."""

    def __init__(self, app: "Application", handle: client.WorkflowUpdateHandle[T]) -> None:
        self._app = app
        self._handle = handle
        self.id = handle.id
        self.workflow_id = handle.workflow_id

    async def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        return await wait_for(self._handle.result, self._app.connection, self.workflow_id, timeout)


class AsyncWorkflowHandle(Generic[W, R]):
    """One workflow. Unless it was asked for by `run_id`, calls go to the latest run."""

    def __init__(
        self,
        app: "Application",
        handle: client.WorkflowHandle[W, R],
        workflow: WorkflowRecord | None,
    ) -> None:
        self._app = app
        self._handle = handle
        self._workflow = workflow
        self.id = handle.id
        self.run_id = handle.run_id or handle.result_run_id
        """The run that was started or asked for, else None."""

    async def result(
        self,
        *,
        timeout: Duration | None = DEFAULT_WAIT,
        follow_runs: bool = True,
        **options: Unpack[RpcOptions],
    ) -> R:
        """Wait for the result. When `timeout` runs out, the workflow goes on."""
        for_sdk = with_timedeltas(options)
        try:
            return await self._wait(
                lambda: self._handle.result(follow_runs=follow_runs, **for_sdk), timeout
            )
        except client.WorkflowFailureError as error:
            error.add_note("\n  ".join([f"workflow {self.id!r}", *failure_chain(error.cause)]))
            with suppress(RPCError):
                for report in await (await self._handle.describe()).memo_value(MEMO_KEY, []):
                    error.add_note(report)
            raise

    @overload
    async def signal(
        self, signal: Method[W, *Ts, None], /, *args: *Ts, **options: Unpack[RpcOptions]
    ) -> None: ...
    @overload
    async def signal(self, signal: str, /, *args: Any, **options: Unpack[RpcOptions]) -> None: ...
    @overload
    async def signal(
        self, signal: AnyMethod[None], /, *, args: Sequence[Any], **options: Unpack[RpcOptions]
    ) -> None: ...
    async def signal(self, signal: Any, /, *args: Any, **options: Any) -> None:  # type: ignore[misc]
        call = handler_call(self._app, self._workflow, "signal", signal, args, options)
        with self._translated():
            await self._handle.signal(call.name, **call.options)

    @overload
    async def query(
        self, query: Callable[[W, *Ts], T], /, *args: *Ts, **options: Unpack[QueryOptions]
    ) -> T: ...
    @overload
    async def query(self, query: str, /, *args: Any, **options: Unpack[QueryOptions]) -> Any: ...
    @overload
    async def query(
        self, query: AnyMethod[T], /, *, args: Sequence[Any], **options: Unpack[QueryOptions]
    ) -> T: ...
    async def query(self, query: Any, /, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Ask a worker about the workflow, open or closed."""
        timeout = take_timeout(options)
        call = handler_call(self._app, self._workflow, "query", query, args, options)
        return await self._wait(
            lambda: until_a_worker_answers(lambda: self._handle.query(call.name, **call.options)),
            timeout,
        )

    @overload
    async def start_update(
        self,
        update: Method[W, *Ts, T],
        /,
        *args: *Ts,
        wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions],
    ) -> AsyncUpdateHandle[T]: ...
    @overload
    async def start_update(
        self,
        update: str,
        /,
        *args: Any,
        wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions],
    ) -> AsyncUpdateHandle[Any]: ...
    @overload
    async def start_update(
        self,
        update: AnyMethod[T],
        /,
        *,
        args: Sequence[Any],
        wait_for_stage: WorkflowUpdateStage = ...,
        **options: Unpack[UpdateOptions],
    ) -> AsyncUpdateHandle[T]: ...
    async def start_update(self, update: Any, /, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Send an update and wait until it is accepted or rejected."""
        timeout = take_timeout(options)
        options.setdefault("wait_for_stage", WorkflowUpdateStage.ACCEPTED)
        call = handler_call(self._app, self._workflow, "update", update, args, options)
        started = await self._wait(
            lambda: self._handle.start_update(call.name, **call.options), timeout
        )
        return AsyncUpdateHandle(self._app, started)

    @overload
    async def execute_update(
        self, update: Method[W, *Ts, T], /, *args: *Ts, **options: Unpack[UpdateOptions]
    ) -> T: ...
    @overload
    async def execute_update(
        self, update: str, /, *args: Any, **options: Unpack[UpdateOptions]
    ) -> Any: ...
    @overload
    async def execute_update(
        self, update: AnyMethod[T], /, *, args: Sequence[Any], **options: Unpack[UpdateOptions]
    ) -> T: ...
    async def execute_update(self, update: Any, /, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """Send an update and wait for its result."""
        timeout = take_timeout(options)
        call = handler_call(self._app, self._workflow, "update", update, args, options)
        return await self._wait(
            lambda: self._handle.execute_update(call.name, **call.options), timeout
        )

    async def describe(self, **options: Unpack[RpcOptions]) -> client.WorkflowExecutionDescription:
        with self._translated():
            return await self._handle.describe(**with_timedeltas(options))

    async def cancel(self, *, reason: str = "", **options: Unpack[RpcOptions]) -> None:
        """Ask the workflow to stop. It can clean up first."""
        with self._translated():
            await self._handle.cancel(reason=reason, **with_timedeltas(options))

    async def terminate(
        self, *details: Any, reason: str | None = None, **options: Unpack[RpcOptions]
    ) -> None:
        """End the workflow at once. None of its code runs."""
        with self._translated():
            await self._handle.terminate(*details, reason=reason, **with_timedeltas(options))

    async def fetch_history(self, **options: Any) -> client.WorkflowHistory:
        with self._translated():
            return await self._handle.fetch_history(**with_timedeltas(options))

    def __repr__(self) -> str:
        return f"<handle of workflow {self.id!r}>"

    def _translated(self) -> AbstractContextManager[None]:
        return translated(self._app.connection.endpoint, self.id)

    async def _wait(self, answer: Callable[[], Awaitable[T]], timeout: Duration | None) -> T:
        return await wait_for(answer, self._app.connection, self.id, timeout)
