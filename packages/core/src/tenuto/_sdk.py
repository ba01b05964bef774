"""Every use of the SDK's private names. tests/test_private_names.py pins each one."""

import asyncio
import dataclasses
import functools
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

from google.protobuf.message import Message
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.activity_task import Start
from temporalio.client import WithStartWorkflowOperation
from temporalio.converter import PayloadConverter
from temporalio.service import ServiceClient
from temporalio.worker import Worker, WorkflowInstance, WorkflowInstanceDetails
from temporalio.worker._workflow_instance import _WorkflowInstanceImpl
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, _runner

Function: TypeAlias = Callable[..., Any]

# Definitions


class DeclaredWorkflow(NamedTuple):
    name: str | None
    cls: type
    run: Function
    handlers: Mapping[str, Mapping[str | None, Function]]


def declared_workflow(target: object) -> DeclaredWorkflow | None:
    """What `@workflow.defn` recorded, given the class or its run method."""
    if isinstance(target, type):
        found = workflow._Definition.from_class(target)
    else:
        found = workflow._Definition.from_run_fn(target)  # type: ignore[arg-type]
    if not isinstance(found, workflow._Definition):
        return None
    handlers = {
        "signal": {name: handler.fn for name, handler in found.signals.items()},
        "query": {name: handler.fn for name, handler in found.queries.items()},
        "update": {name: handler.fn for name, handler in found.updates.items()},
    }
    return DeclaredWorkflow(found.name, found.cls, found.run_fn, handlers)


def declared_handler_name(kind: str, method: Function) -> str | None:
    """The name under which a method handles signals, queries or updates."""
    found: Any
    if kind == "signal":
        found = workflow._SignalDefinition.from_fn(method)
    elif kind == "query":
        found = workflow._QueryDefinition.from_fn(method)
    else:
        found = getattr(method, "_defn", None)
    return found.name if found else None


class DeclaredActivity(NamedTuple):
    name: str | None
    is_async: bool
    no_thread_cancel_exception: bool


def declared_activity(target: Any) -> DeclaredActivity | None:
    """What `@activity.defn` recorded."""
    found = activity._Definition.from_callable(target)
    if not isinstance(found, activity._Definition):
        return None
    return DeclaredActivity(found.name, found.is_async, found.no_thread_cancel_exception)


def declare_activity(target: Function, declared: DeclaredActivity, returns: Any) -> None:
    """`@activity.defn` without its reading of the signature, which injected parameters upset."""
    found = activity._Definition(fn=target, arg_types=[], ret_type=returns, **declared._asdict())
    setattr(target, "__temporal_activity_definition", found)


def load_in_runner(runner: Any, cls: type) -> None:
    """Load a workflow as a starting worker does."""
    definition = workflow._Definition.must_from_class(cls)
    if definition.sandboxed:
        runner.prepare_workflow(definition)


# Calls to the server


@dataclass
class Rpc:
    name: str
    request: Message
    response_type: type[Message]
    service: str
    retry: bool
    metadata: Mapping[str, str | bytes]
    timeout: timedelta | None

    async def send(self, through: ServiceClient) -> Any:
        return await through._rpc_call(
            self.name,
            self.request,
            self.response_type,
            service=self.service,
            retry=self.retry,
            metadata=self.metadata,
            timeout=self.timeout,
        )


class Service(ServiceClient):
    """A service client that gets each finished request as an `Rpc`."""

    async def call(self, rpc: Rpc) -> Any:
        raise NotImplementedError

    async def _rpc_call(self, rpc: str, req: Message, resp_type: type[Any], **rest: Any) -> Any:
        return await self.call(Rpc(rpc, req, resp_type, **rest))


def adopt_start_operation(operation: WithStartWorkflowOperation[Any, Any]) -> str:
    """Return its workflow id, and keep asyncio from logging an error that the caller gets too."""
    operation._workflow_handle.add_done_callback(lambda done: done.cancelled() or done.exception())
    return operation._start_workflow_input.id


# Running workflows

_compile_once = functools.cache(functools.partial(compile, filename="<string>", mode="exec"))


class Sandbox(SandboxedWorkflowRunner):
    """The SDK's own compiles the lines that enter the sandbox for every task and payload."""

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return _InSandbox(det, self.runner_class, self.restrictions)


class _InSandbox(_runner._Instance):
    def _run_code(self, code: str, **extra_globals: Any) -> None:
        super()._run_code(_compile_once(code), **extra_globals)  # type: ignore[arg-type]


class Instance(_WorkflowInstanceImpl):
    """A running workflow that keeps its type hints and shows why a task failed."""

    last_bug: BaseException | None = None

    def explain(self, error: Exception) -> None:
        """Called with what the workflow's code raised. It may raise something clearer."""

    def workflow_is_failure_exception(self, err: BaseException) -> bool:
        # The SDK asks this of an error just before it fails the task with it.
        fails_workflow = super().workflow_is_failure_exception(err)
        self.last_bug = None if fails_workflow else err
        return fails_workflow

    def explain_result(self, activity: str, error: BaseException) -> None:
        """Called with why an activity's result could not be read."""

    def _apply_resolve_activity(self, job: Any) -> None:
        handle = self._pending_activities.get(job.seq)
        try:
            super()._apply_resolve_activity(job)
        except RuntimeError as error:
            if handle and error.__cause__:
                self.explain_result(handle._input.activity, error.__cause__)
            raise

    def _run_once(self, **options: Any) -> None:
        try:
            super()._run_once(**options)
        except Exception as error:
            self.explain(error)
            raise

    def _convert_payloads(
        self, payloads: Sequence[Payload], types: list[type] | None, converter: PayloadConverter
    ) -> list[Any]:
        # The SDK drops every hint when a defaulted argument is left out.
        return super()._convert_payloads(payloads, types and types[: len(payloads)], converter)


def fail_task(error: Exception) -> None:
    """In a workflow: fail its task with an error that its code can't catch, and so can't act on."""
    loop: Any = asyncio.get_running_loop()
    loop._current_activation_error = loop.last_bug = error


def next_activity_number() -> int:
    """In a workflow: the id that the SDK will give the next activity that is given none."""
    loop: Any = asyncio.get_running_loop()
    return int(loop._curr_seqs.get("activity", 0)) + 1


def is_being_evicted() -> bool:
    """In a workflow: whether its tasks are being cancelled only to free the worker's cache."""
    loop: Any = asyncio.get_running_loop()
    return bool(loop._deleting)


# Running activities

UNREADABLE_ARGUMENTS = "Failed decoding arguments"


def wrap_attempts(
    worker: Worker,
    hints_for: Callable[[str, int], list[Any] | None],
    around: Callable[[Start, Callable[[], Awaitable[Any]]], Awaitable[Any]],
) -> None:
    """Choose the type hints for each attempt, and surround it, decoding included.

    Interceptors begin too late for either: the arguments are decoded by then.
    """
    runner = worker._activity_worker
    if runner is None:
        return
    execute, by_name = runner._execute_activity, runner._activities

    async def wrapped(start: Start, *rest: Any) -> Any:
        async def run() -> Any:
            name = start.activity_type
            hints = hints_for(name, len(start.input))
            if hints is not None and by_name[name].arg_types != hints:
                # The SDK reads this entry before its first await, so attempts can't mix.
                by_name[name] = dataclasses.replace(by_name[name], arg_types=hints)
            return await execute(start, *rest)

        return await around(start, run)

    runner._execute_activity = wrapped  # type: ignore[method-assign,assignment]


def cancel_attempts(worker: Worker) -> None:
    """Cancel the running activities now, without waiting out the grace period."""
    runner = worker._activity_worker
    for running in runner._running_activities.values() if runner else ():
        details = activity.ActivityCancellationDetails(worker_shutdown=True)
        running.cancellation_details.details = details
        running.cancel()


def running_attempts(worker: Worker) -> list[activity.Info]:
    runner = worker._activity_worker
    return (
        [each.info for each in runner._running_activities.values() if each.info] if runner else []
    )


# Logs

_own_report: ContextVar[bool] = ContextVar("tenuto_reports_failures", default=False)


def mute_failure_warnings() -> None:
    """In this context, drop the SDK's warnings of failed tasks: Tenuto logs them as errors."""
    _own_report.set(True)


def _is_wanted(record: logging.LogRecord) -> bool:
    return not (_own_report.get() and hasattr(record, "__temporal_error_identifier"))


activity.logger.base_logger.addFilter(_is_wanted)
logging.getLogger(_WorkflowInstanceImpl.__module__).addFilter(_is_wanted)
