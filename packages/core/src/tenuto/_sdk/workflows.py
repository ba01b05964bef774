"""Running workflows."""

import asyncio
import functools
from collections.abc import Sequence
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadConverter
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails
from temporalio.worker._workflow_instance import _WorkflowInstanceImpl
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, _runner

_compile_once = functools.cache(functools.partial(compile, filename="<string>", mode="exec"))


class Sandbox(SandboxedWorkflowRunner):
    """The SDK's own compiles the lines that enter the sandbox for every task and payload."""

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return _InSandbox(det, self.runner_class, self.restrictions)


class _InSandbox(_runner._Instance):
    def _run_code(self, code: str, **extra_globals: object) -> None:
        super()._run_code(_compile_once(code), **extra_globals)  # type: ignore[arg-type]


class SdkInstance(_WorkflowInstanceImpl):
    """A running workflow that keeps its type hints and shows why a task failed."""

    last_bug: BaseException | None = None

    def explain(self, error: Exception) -> None:
        """Called with what the workflow's code raised. It may raise something clearer."""

    def workflow_is_failure_exception(self, err: BaseException) -> bool:
        # The SDK asks this of an error just before it fails the task with it.
        fails_workflow = super().workflow_is_failure_exception(err)
        self.last_bug = None if fails_workflow else err
        return fails_workflow

    def explain_unreadable(self, payload: Payload, error: BaseException) -> None:
        """Called with why a payload could not be read. It may raise something clearer."""

    def _run_once(self, **options: Any) -> None:
        try:
            super()._run_once(**options)
        except Exception as error:
            self.explain(error)
            raise

    def _convert_payloads(
        self, payloads: Sequence[Payload], types: list[type] | None, converter: PayloadConverter
    ) -> list[Any]:
        try:
            # The SDK drops every hint when a defaulted argument is left out.
            return super()._convert_payloads(payloads, types and types[: len(payloads)], converter)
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
