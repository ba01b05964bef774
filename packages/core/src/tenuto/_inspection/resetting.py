"""Letting a failed workflow go on from its failed step, where that repeats no other."""

import uuid
from collections.abc import Iterator, Sequence

from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionDescription

from tenuto._base.errors import TenutoError
from tenuto._features.transactions.call_notes import UNDOES
from tenuto._features.transactions.resets import reason_with_keys
from tenuto._inspection.timeline import Span, spans_of

_STEPS = ("activity", "local activity", "child", "operation")
_OF_A_BLOCK = ("tenuto.semaphore.", "tenuto.same_worker.")


class LaterStepsError(TenutoError):
    """A person must judge whether the steps after a failure have undone anything."""

    def __init__(self, id: str, steps: str) -> None:
        self.doubt = f"{id!r} went on to {steps}, which may have undone earlier steps."
        super().__init__(f"{self.doubt} If it has not, retry it by its id with --yes.")


async def reset_to_the_failed_step(
    sdk: Client, run: WorkflowExecutionDescription, *, despite_later_steps: bool
) -> None:
    request = await plan_reset(sdk, run, despite_later_steps=despite_later_steps)
    await sdk.workflow_service.reset_workflow_execution(request, retry=True)


async def plan_reset(
    sdk: Client, run: WorkflowExecutionDescription, *, despite_later_steps: bool
) -> ResetWorkflowExecutionRequest:
    """Raises with the reason if the run can't go on."""
    history = await sdk.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
    events, cannot = history.events, f"{run.id!r} can't go on from its failed step"
    failure = events[-1].workflow_execution_failed_event_attributes.failure
    scheduled = next(filter(None, _scheduled_events(failure)), 0)
    spans = spans_of(events, run.raw_description)
    failed = next((s for s in spans if s.kind == "activity" and s.first_event == scheduled), None)
    if any(
        UNDOES in each.activity_task_scheduled_event_attributes.header.fields for each in events
    ):
        raise TenutoError(f"{cannot}: a saga has undone the steps before it. Start it again.")
    if run.parent_id:
        raise TenutoError(f"{cannot}: it is a child of {run.parent_id!r}, which has moved on.")
    if not failed:
        raise TenutoError(
            f"{cannot}: its end was not the failure of a single, ordinary activity. Start it again."
        )
    task = events[scheduled - 1].activity_task_scheduled_event_attributes
    point = task.workflow_task_completed_event_id
    steps = [each for each in spans if each.kind in _STEPS and each is not failed]
    undone = [each for each in steps if each.first_event > point or not 0 < each.last_event < point]
    later = [each for each in undone if each.first_event > failed.last_event]
    signals = {e.event_id: name for e in events[point:] if (name := _signal_sent(e))}
    if any(name.startswith(_OF_A_BLOCK) for name in [*signals.values(), *(s.name for s in undone)]):
        raise TenutoError(f"{cannot}: that ran inside a semaphore or same_worker, which has ended.")
    beside = [each for each in undone if each.first_event < failed.last_event]
    if repeated := [each for each in beside if _would_be_repeated(each, point, events)]:
        raise TenutoError(f"{cannot}: that would repeat {_names(repeated)}, which ran beside it.")
    if any(number < failed.last_event for number in signals):
        raise TenutoError(f"{cannot}: that would repeat a signal to another workflow.")
    if (later or signals) and not despite_later_steps:
        raise LaterStepsError(run.id, _names(later) or "a signal")
    calls = [events[each.first_event - 1] for each in (failed, *beside)]
    return ResetWorkflowExecutionRequest(
        namespace=sdk.namespace,
        workflow_execution=run.raw_info.execution,
        reason=await reason_with_keys(sdk, run.run_id, calls),
        workflow_task_finish_event_id=point,
        request_id=str(uuid.uuid5(uuid.NAMESPACE_OID, run.run_id)),  # A second retry is the same.
    )


def _scheduled_events(failure: Failure) -> Iterator[int]:
    """The numbers of the events that began the activities in a chain of failures."""
    while failure.ListFields() and not failure.HasField("child_workflow_execution_failure_info"):
        yield failure.activity_failure_info.scheduled_event_id
        failure = failure.cause


def _would_be_repeated(step: Span, point: int, events: Sequence[HistoryEvent]) -> bool:
    """An unfinished activity that began with the failed one is tried again, under its own key."""
    call = events[step.first_event - 1].activity_task_scheduled_event_attributes
    return step.status == "completed" or call.workflow_task_completed_event_id != point


def _signal_sent(event: HistoryEvent) -> str:
    return event.signal_external_workflow_execution_initiated_event_attributes.signal_name


def _names(steps: Sequence[Span]) -> str:
    return ", ".join(dict.fromkeys(each.name for each in steps))
