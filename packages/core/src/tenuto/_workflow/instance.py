"""A running workflow that reports its failed tasks, and tells open blocks of its branches."""

import asyncio
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.workflow_activation import (
    RemoveFromCache,
    WorkflowActivation,
    WorkflowActivationJob,
)
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import (
    UnsandboxedWorkflowRunner,
    WorkflowInstance,
    WorkflowInstanceDetails,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from tenuto._base.errors import PayloadTooLargeError
from tenuto._context.values import fixed_context, from_headers
from tenuto._payloads.limits import check_size
from tenuto._payloads.reading import describe
from tenuto._sdk.logs import mute_failure_warnings
from tenuto._sdk.workflows import SdkInstance
from tenuto._workflow.blocks import no_blocks, track
from tenuto._workflow.call_notes import Calls
from tenuto._workflow.orm_guard import refuse_database_query

logger = logging.getLogger("tenuto.workflow")

PAYLOAD_LIMIT = "tenuto_payload_limit"
"""The name under which the worker hands the server's limit into the sandbox."""


class Runner(UnsandboxedWorkflowRunner):
    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return Instance(det)  # type: ignore[abstract]

    @classmethod
    def for_worker(cls, given: WorkflowRunner) -> dict[str, object]:
        """A worker's options, so that sagas and logs work under the SDK's own runners too."""
        if type(given) is UnsandboxedWorkflowRunner:
            given = cls()
        elif isinstance(given, SandboxedWorkflowRunner) and issubclass(cls, given.runner_class):
            given = dataclasses.replace(given, runner_class=cls)
        return {"workflow_runner": given, "unsandboxed_workflow_runner": cls()}


class Instance(SdkInstance):
    def __init__(self, details: WorkflowInstanceDetails) -> None:
        super().__init__(details)
        self.payload_limit = details.extern_functions.get(PAYLOAD_LIMIT)
        self._jobs: Sequence[WorkflowActivationJob] = ()
        self._activity_types: dict[int, str] = {}
        self.calls = Calls(is_in_line=not (details.defn.signals or details.defn.updates))

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if asyncio.current_task(self):  # The SDK makes its own from outside of any.
            self.calls.is_in_line = False
        return track(super().create_task(coro, **options)).task

    def workflow_set_signal_handler(self, name: str | None, handler: Any) -> None:
        self.calls.is_in_line = False
        with no_blocks():  # It runs the signals that were waiting, which are no steps.
            super().workflow_set_signal_handler(name, handler)

    def workflow_set_update_handler(self, *args: Any, **kwargs: Any) -> None:
        self.calls.is_in_line = False
        super().workflow_set_update_handler(*args, **kwargs)

    def workflow_time_ns(self) -> int:
        now = super().workflow_time_ns()
        if not workflow.unsafe.is_read_only():
            self.calls.note_clock(now)
        return now

    def explain(self, error: Exception) -> None:
        refuse_database_query(error)

    def explain_unreadable(self, payload: Payload, error: BaseException) -> None:
        if not isinstance(error, ValidationError):
            return
        for job in self._jobs:
            if job.resolve_activity.result.completed.result == payload:
                raise TypeError(
                    f"The activity {self._activity_types[job.resolve_activity.seq]} returned what "
                    f"is no {error.title} ({describe(error)}). That is in the history now: to go "
                    "on, give it a return type that fits."
                ) from None

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        mute_failure_warnings()
        if any(job.HasField("cancel_workflow") for job in act.jobs):
            self.calls.is_in_line = False
        self._jobs = act.jobs
        completion = super().activate(act)
        self._note_activities(completion)
        if completion.HasField("failed"):
            self.report(self.last_bug or RuntimeError(completion.failed.failure.message))
        elif act.jobs and (eviction := act.jobs[0].remove_from_cache).message:
            # The SDK's core finds these, and tells Python only by evicting the run.
            if eviction.reason == RemoveFromCache.EvictionReason.NONDETERMINISM:
                self.report(workflow.NondeterminismError(eviction.message))
        elif self.payload_limit and (limit := self.payload_limit()) and not act.is_replaying:
            try:
                check_size(completion, limit, "An argument or result of this workflow")
            except PayloadTooLargeError as error:
                self.report(error)
        return completion

    def _note_activities(self, completion: WorkflowActivationCompletion) -> None:
        for job in self._jobs:
            self._activity_types.pop(job.resolve_activity.seq, None)
        self._jobs = ()
        for command in completion.successful.commands:
            for scheduled in (command.schedule_activity, command.schedule_local_activity):
                if scheduled.seq:
                    self._activity_types[scheduled.seq] = scheduled.activity_type

    def report(self, error: BaseException) -> None:
        info = self.workflow_info()
        ids: dict[str, object] = {
            "workflow_type": info.workflow_type,
            "workflow_id": info.workflow_id,
            "run_id": info.run_id,
        }
        with (
            workflow.unsafe.sandbox_unrestricted(),
            workflow.unsafe.imports_passed_through(),
            fixed_context(from_headers(info.headers)),
        ):
            logger.error(
                "Workflow %s %r (run %s) is stuck: its task failed and will be retried",
                *ids.values(),
                exc_info=error,
                extra={"temporal_workflow": ids},
            )
