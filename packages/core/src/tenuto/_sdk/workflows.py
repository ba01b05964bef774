"""Running workflows."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadConverter
from temporalio.worker import Worker, WorkflowInstance, WorkflowInstanceDetails
from temporalio.worker._workflow_instance import _WorkflowInstanceImpl
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, _restrictions, _runner

from tenuto._base.clocks import monotonic
from tenuto._base.generics import Function
from tenuto._base.observers import Ids, workflow_ids
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion
from tenuto._sdk.logs import hears_of_failed_activation

MAIN_IN_THE_SANDBOX = "__temporal_main__"
_compile_once = functools.cache(functools.partial(compile, filename="<string>", mode="exec"))


class Sandbox(SandboxedWorkflowRunner):
    """The SDK's own compiles the lines that enter the sandbox for every task and payload."""

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return _InSandbox(det, self.runner_class, self.restrictions)


class _InSandbox(_runner._Instance):
    def _create_instance(self) -> None:
        self.importer.restricted_builtins = [
            (name, builtin, _better(name, builtin.orig, guard))
            for name, builtin, guard in self.importer.restricted_builtins
        ]
        super()._create_instance()

    def _run_code(self, code: str, **extra_globals: object) -> None:
        super()._run_code(_compile_once(code), **extra_globals)  # type: ignore[arg-type]


def _better(name: str, builtin: Function, guard: Function) -> Function:
    if name == "isinstance":
        return _quick_isinstance(builtin)
    return _for_libraries(builtin, guard) if name == "open" else guard


def _for_libraries(real_open: Function, guarded_open: Function) -> Function:
    """An installed package may read its own data, as Babel does. It changes only with the code."""

    def open(file: object, mode: str = "r", *args: object, **kwargs: object) -> object:
        path = os.path.normpath(file) if isinstance(file, str | os.PathLike) else ""
        is_data = mode.strip("bt") == "r" and f"{os.sep}site-packages{os.sep}" in str(path)
        return (real_open if is_data else guarded_open)(file, mode, *args, **kwargs)

    return open


@functools.cache
def _quick_isinstance(real: Function) -> Function:
    """Defining a workflow class asks this hundreds of times."""

    def isinstance(value: object, kind: object) -> object:
        if kind is workflow.UpdateMethodMultiParam and not hasattr(value, "_defn"):
            return False  # The protocol would say so too, but slowly.
        if type(value) is proxy or type(kind) is proxy:
            return real(unproxied(value), unproxied(kind))
        return real(value, kind)

    proxy = _restrictions._RestrictedProxy
    return isinstance


def unproxied(value: object) -> object:
    return _restrictions.RestrictionContext.unwrap_if_proxied(value)


def let_proxied_classes_give_their_schemas() -> None:
    """The sandbox's proxy hands Pydantic its class in a way that skips the class's own schema."""

    def schema(cls: type, source: object, handler: Any) -> object:
        return handler.generate_schema(unproxied(source))

    cast("Any", _restrictions._RestrictedProxy).__get_pydantic_core_schema__ = classmethod(schema)


class Activations:
    """The activations that a worker is handling. A blocked workflow keeps one, and its slot."""

    def __init__(
        self,
        worker: Worker,
        before_handling: Callable[[WorkflowActivation], None],
        before_completing: Callable[[WorkflowActivationCompletion], Awaitable[None]],
        report: Callable[[BaseException, Ids], None],
    ) -> None:
        """All are called in the activation's own task. `report` gets what no instance can see."""
        self._report = report
        self._ids: dict[str, Ids] = {}
        self._began: dict[object, float] = {}
        self._replayed_to: dict[str, int] = {}
        """The history's length at each run's latest task, if that was a replayed one."""
        self._before_handling = before_handling
        self._before_completing = before_completing
        if runner := cast("Any", worker._workflow_worker):
            self._handle = runner._handle_activation
            runner._handle_activation = self._timed
            core = runner._bridge_worker()
            self._evict = core.request_workflow_eviction
            self._complete = core.complete_workflow_activation
            core.complete_workflow_activation = self._completed

    def older_than(self, seconds: float) -> int:
        return sum(monotonic() - began > seconds for began in list(self._began.values()))

    async def _timed(self, activation: WorkflowActivation) -> None:
        self._began[key := object()] = monotonic()
        try:
            self._evict_if_ahead(activation)
            self._listen_for_failures(activation)
            self._before_handling(activation)
            await self._handle(activation)
        finally:
            del self._began[key]

    def _listen_for_failures(self, activation: WorkflowActivation) -> None:
        run_id = activation.run_id
        for job in activation.jobs:
            if kind := (start := job.initialize_workflow).workflow_type:
                self._ids[run_id] = workflow_ids(kind, start.workflow_id, run_id)
            elif job.HasField("remove_from_cache"):
                self._ids.pop(run_id, None)
        if ids := self._ids.get(run_id):
            hears_of_failed_activation.set(lambda error: self._report(error, ids))

    def _evict_if_ahead(self, activation: WorkflowActivation) -> None:
        """Drop a run that has "replayed" a task which no worker has finished, to answer a query.

        The SDK's core would keep it, and report that task without running it again. All that a
        replay leaves out would then be lost, such as events and what follows a patch.
        """
        run_id, length = activation.run_id, activation.history_length
        if activation.jobs and all(job.HasField("query_workflow") for job in activation.jobs):
            if self._replayed_to.pop(run_id, None) == length:
                self._evict(run_id)
        elif activation.is_replaying and not any(
            j.HasField("remove_from_cache") for j in activation.jobs
        ):
            self._replayed_to[run_id] = length
        else:
            self._replayed_to.pop(run_id, None)

    async def _completed(self, completion: WorkflowActivationCompletion) -> None:
        await self._before_completing(completion)
        await self._complete(completion)


class SdkInstance(_WorkflowInstanceImpl):
    """A running workflow that keeps its type hints and shows why a task failed."""

    last_bug: BaseException | None = None
    is_reading_a_signal = False

    def explain(self, error: Exception) -> None:
        """Called with what the workflow's code raised. It may raise something clearer."""

    def workflow_is_failure_exception(self, err: BaseException) -> bool:
        # The SDK asks this of an error just before it fails the task with it.
        fails_workflow = super().workflow_is_failure_exception(err)
        self.last_bug = None if fails_workflow else err
        return fails_workflow

    def reading(self) -> AbstractContextManager[object]:
        """Surrounds the reading of payloads."""
        return nullcontext()

    def running(self) -> AbstractContextManager[object]:
        """Surrounds the running of the workflow's code."""
        return nullcontext()

    def explain_unreadable(self, payload: Payload, error: BaseException) -> None:
        """Called with why a payload could not be read. It may raise something clearer."""

    def _process_signal_job(self, *args: Any) -> None:
        self.is_reading_a_signal = True
        try:
            super()._process_signal_job(*args)
        finally:
            self.is_reading_a_signal = False

    def _run_once(self, **options: Any) -> None:
        try:
            with self.running():
                super()._run_once(**options)
        except Exception as error:
            self.explain(error)
            raise

    def _convert_payloads(
        self, payloads: Sequence[Payload], types: list[type] | None, converter: PayloadConverter
    ) -> list[Any]:
        try:
            # The SDK drops every hint when a defaulted argument is left out.
            hints = types and types[: len(payloads)]
            with self.reading():
                return super()._convert_payloads(payloads, hints, converter)
        except RuntimeError as error:
            self.explain_unreadable(payloads[0], error.__cause__ or error)
            raise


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


def notes_of(instance: object) -> dict[str, Any]:
    """A place for Tenuto's own state, whatever runner made the instance."""
    notes: dict[str, Any] = vars(instance).setdefault("tenuto_notes", {})
    return notes


def notes_of_this_run() -> dict[str, Any]:
    return notes_of(workflow._Runtime.current())  # Also while its interceptors are made.
