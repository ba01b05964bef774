"""A running workflow that reports its failed tasks, and tells open blocks of its branches."""

import asyncio
import dataclasses
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import RetryState
from temporalio.api.failure.v1 import Failure
from temporalio.converter import default
from temporalio.worker import (
    UnsandboxedWorkflowRunner,
    WorkflowInstance,
    WorkflowInstanceDetails,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from tenuto._base.errors import ConfigurationError, PayloadTooLargeError, TenutoError
from tenuto._base.observers import Ids, observers, workflow_ids
from tenuto._base.server_limits import USUAL_LIMIT, limit_passed
from tenuto._payloads.context.values import fixed_context, from_headers
from tenuto._payloads.converter import is_new_input, reading_run
from tenuto._payloads.limits import check_size
from tenuto._payloads.reading import describe
from tenuto._payloads.storage import drop_large_payloads
from tenuto._sdk.bridge import (
    RemoveFromCache,
    WorkflowActivation,
    WorkflowActivationCompletion,
    WorkflowActivationJob,
)
from tenuto._sdk.logs import mute_failure_warnings
from tenuto._sdk.workflows import SdkInstance, notes_of
from tenuto._workflow.blocks import no_blocks, track
from tenuto._workflow.helper_guard import helpers
from tenuto._workflow.open_activities import OpenActivities, Scheduled
from tenuto._workflow.orm_guard import refuse_database_query
from tenuto._workflow.received_arguments import RECORDS, arrange_arguments
from tenuto._workflow.run_state import ERRANDS, RUN_STATES, STABLE_VALUES, attach_states

logger = logging.getLogger("tenuto.workflow")

PAYLOAD_LIMIT = "tenuto_payload_limit"
"""The name under which the worker hands the server's limit into the sandbox."""


def report_stuck(error: BaseException, ids: Ids) -> None:
    for observer in observers:
        observer.workflow_stuck(error, ids)
    logger.error(
        "Workflow %s %r (run %s) is stuck: its task failed and will be retried",
        *ids.values(),
        exc_info=error,
        extra={"temporal_workflow": ids},
    )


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
        kinds = details.extern_functions.get(RUN_STATES, tuple)()
        self._states = attach_states(self, kinds, details.info)
        super().__init__(details)
        self.payload_limit = details.extern_functions.get(PAYLOAD_LIMIT)
        self._errands = details.extern_functions.get(ERRANDS, dict)
        self._has_stable_values: bool | None = None
        self._activities = OpenActivities()
        if details.defn.signals or details.defn.updates:
            self._note_handler()

    def _note_handler(self) -> None:
        for state in self._states:
            state.note_handler()

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        if asyncio.current_task(self):  # The SDK makes its own from outside of any.
            for state in self._states:
                state.note_branch()
        return track(super().create_task(coro, **options)).task

    def workflow_set_signal_handler(self, name: str | None, handler: Any) -> None:
        self._note_handler()
        with no_blocks():  # It runs the signals that were waiting, which are no steps.
            super().workflow_set_signal_handler(name, handler)

    def workflow_set_update_handler(self, *args: Any, **kwargs: Any) -> None:
        self._note_handler()
        super().workflow_set_update_handler(*args, **kwargs)

    def workflow_time_ns(self) -> int:
        now = super().workflow_time_ns()
        if not workflow.unsafe.is_read_only():
            for state in self._states:
                state.note_clock(now)
        return now

    def explain(self, error: Exception) -> None:
        refuse_database_query(error)

    def running(self) -> AbstractContextManager[object]:
        is_checked = workflow.unsafe.in_sandbox() and not self.workflow_is_replaying()
        return helpers.watching() if is_checked else nullcontext()

    def workflow_start_activity(self, *args: Any, **kwargs: Any) -> Any:
        with helpers.paused():
            return super().workflow_start_activity(*args, **kwargs)

    @contextmanager
    def reading(self) -> Iterator[None]:
        token = is_new_input.set(self._is_new_input)
        try:
            yield
        finally:
            is_new_input.reset(token)

    def _is_new_input(self) -> bool:
        if self.is_reading_a_signal:
            # A refused signal stays in the history, so a replay must refuse it too.
            return self.workflow_patch("tenuto-signals-keep-their-rules-v1", deprecated=False)
        return not self.workflow_is_replaying()

    def _gets_stable_values(self) -> bool:
        """A run that has looped over a set in Python's own order must go on in that order."""
        if workflow.in_workflow() and workflow.unsafe.is_read_only():
            return self._has_stable_values is not False
        if self._has_stable_values is None:
            # As deprecated, the marker doesn't trouble a worker that doesn't know it.
            self._has_stable_values = self.workflow_patch(STABLE_VALUES, deprecated=True)
        return self._has_stable_values

    def explain_unreadable(self, payload: Payload, error: BaseException) -> None:
        if not isinstance(error, ValidationError):
            return
        if activity := self._activities.that_returned(payload):
            raise TypeError(
                f"The activity {activity} returned what is no {error.title} ({describe(error)}). "
                "That is in the history now: to go on, give it a return type that fits."
            ) from None

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        mute_failure_warnings()
        for state in self._states:
            state.before(act)
        for job in act.jobs:
            self._note(job, is_replayed=act.is_replaying)
        self.set_the_clock(act)
        token = reading_run.set(self._gets_stable_values)
        try:
            completion = self._with_arguments_in_order(act) or super().activate(act)
        finally:
            reading_run.reset(token)
        self._activities.note_commands(completion.successful.commands)
        if act.is_replaying:
            drop_large_payloads(completion)
        for state in self._states:
            if errand := state.after(act, completion):
                self._errands().setdefault(act.run_id, []).append(errand)
        if completion.HasField("failed"):
            self.report(self.last_bug or RuntimeError(completion.failed.failure.message))
        elif act.jobs and (eviction := act.jobs[0].remove_from_cache).message:
            self._report_eviction(eviction)
        elif self.payload_limit and (limit := self.payload_limit()) and not act.is_replaying:
            try:
                check_size(completion, limit, "An argument or result of this workflow")
            except PayloadTooLargeError as error:
                self.report(error)
        return completion

    def set_the_clock(self, act: WorkflowActivation) -> None:
        """Change the time that the workflow will see. The features have seen the real one."""

    def _with_arguments_in_order(
        self, act: WorkflowActivation
    ) -> WorkflowActivationCompletion | None:
        """Returns a failed task if they have none. Left to the SDK, a signal would be dropped."""
        record = notes_of(self).get(RECORDS, {}).get(self.workflow_info().workflow_type)
        try:
            if record:
                arrange_arguments(act, record, self.workflow_payload_converter())
        except (TypeError, ConfigurationError) as error:
            self.last_bug, failed = error, WorkflowActivationCompletion()
            failed.failed.failure.message = str(error)
            return failed
        return None

    def _report_eviction(self, eviction: RemoveFromCache) -> None:
        """The SDK's core finds these, and tells Python only by evicting the run."""
        is_fatal = eviction.reason == RemoveFromCache.EvictionReason.FATAL  # It is not told why.
        if eviction.reason == RemoveFromCache.EvictionReason.NONDETERMINISM:
            self.report(workflow.NondeterminismError(eviction.message))
        elif is_fatal and self._activities.count > USUAL_LIMIT:
            self.report(TenutoError(limit_passed("activities")))

    def _note(self, job: WorkflowActivationJob, *, is_replayed: bool) -> None:
        kind = job.WhichOneof("variant")
        if kind == "resolve_activity":
            scheduled = self._activities.resolve(job.resolve_activity)
            if observers and scheduled and not is_replayed:
                self._report_timeout(scheduled, job.resolve_activity.result.failed.failure)
        if job.notify_has_patch.patch_id == STABLE_VALUES:
            self._has_stable_values = True  # The SDK notes it only after reading the arguments.

    def report(self, error: BaseException) -> None:
        info = self.workflow_info()
        with self._outside():
            report_stuck(error, workflow_ids(info.workflow_type, info.workflow_id, info.run_id))

    def _report_timeout(self, call: Scheduled, failure: Failure) -> None:
        """No attempt knows that it was the last when the time runs out."""
        is_out_of_time = failure.activity_failure_info.retry_state == RetryState.RETRY_STATE_TIMEOUT
        has_timed_out = any(f.HasField("timeout_failure_info") for f in (failure, failure.cause))
        if (is_out_of_time or has_timed_out) and not call.type.startswith("tenuto."):
            info = self.workflow_info()
            ids = {
                "activity_type": call.type,
                "activity_id": call.id,
                "workflow_id": info.workflow_id,
                "workflow_run_id": info.run_id,
            }
            with self._outside():
                error = TimeoutError(f"The activity {call.type} has run out of time.")
                with suppress(Exception):
                    error.__cause__ = default().failure_converter.from_failure(
                        failure.cause, default().payload_converter
                    )
                for observer in observers:
                    observer.activity_failed(error, ids, needs_attention=True)

    @contextmanager
    def _outside(self) -> Iterator[None]:
        with (
            workflow.unsafe.sandbox_unrestricted(),
            workflow.unsafe.imports_passed_through(),
            fixed_context(from_headers(self.workflow_info().headers)),
        ):
            yield
