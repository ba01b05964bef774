"""A history as one span for each activity, timer, signal, update and child."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from temporalio.api.enums.v1 import ParentClosePolicy, PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse

from tenuto._base.holds import PAUSED, Hold
from tenuto._features.events.messages import NEWS
from tenuto._features.jobs.names import LOST_WORKER
from tenuto._features.limits.lines import TELL

TURN = "turn"
# By the name of an event's attributes: the field that points to the opening event, and the end.
_ENDINGS = {
    **{
        f"{kind}_{end}": ("scheduled_event_id", end)
        for kind in ("activity_task", "nexus_operation")
        for end in ("completed", "failed", "timed_out", "canceled")
    },
    **{
        f"child_workflow_execution_{end}": ("initiated_event_id", end)
        for end in ("completed", "failed", "timed_out", "canceled", "terminated")
    },
    "start_child_workflow_execution_failed": ("initiated_event_id", "failed"),
    "timer_fired": ("started_event_id", "fired"),
    "timer_canceled": ("started_event_id", "canceled"),
    "workflow_execution_update_completed": ("accepted_event_id", "completed"),
}


@dataclass
class Span:
    kind: str
    name: str
    start: datetime
    end: datetime | None = None
    status: str = "pending"
    attempts: int | None = None
    failure: Failure | None = None
    due: datetime | None = None
    child: str | None = None
    outlives_its_run: bool = False
    first_event: int = 0
    last_event: int = 0
    """The number of the event that ended it, or 0 while it is open."""


def spans_of(
    events: Sequence[HistoryEvent], described: DescribeWorkflowExecutionResponse
) -> list[Span]:
    spans: dict[int, Span] = {}
    by_activity_id: dict[str, Span] = {}
    for event in events:
        field = event.WhichOneof("attributes") or ""
        kind, time = field.removesuffix("_event_attributes"), event.event_time.ToDatetime(UTC)
        body = getattr(event, field, None)
        if body is None:
            continue
        if opened := _opened_by(kind, body, time):
            spans[event.event_id], opened.first_event = opened, event.event_id
            opened.last_event = event.event_id if opened.end else 0
            if kind == "activity_task_scheduled":
                by_activity_id[body.activity_id] = opened
        elif kind == "activity_task_started" and (span := spans.get(body.scheduled_event_id)):
            span.attempts, span.failure = body.attempt, _failure(body, "last_failure")
        elif kind in _ENDINGS and (span := spans.get(getattr(body, _ENDINGS[kind][0]))):
            span.end, span.status = time, _ENDINGS[kind][1].replace("_", " ")
            span.last_event = event.event_id
            if failure := _failure(getattr(body, "outcome", body), "failure"):
                span.failure, span.status = failure, span.status.replace("completed", "failed")
    for pending in described.pending_activities:  # Their attempts aren't in the history yet.
        if span := by_activity_id.get(pending.activity_id):
            span.attempts, span.failure = pending.attempt, _failure(pending, "last_failure")
            if hold := Hold.of(pending):
                span.status, span.attempts = "paused", hold.attempt - 1
            elif pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED:
                span.status = "running"
            elif span.failure:
                span.status = "retrying"
    _name_the_turns(spans.values())
    return list(spans.values())


def _name_the_turns(spans: Iterable[Span]) -> None:
    """The timer after each request to a semaphore only says when to ask again."""
    asked = 0
    for span in spans:
        if span.kind == "timer" and asked:
            span.kind, span.name, span.due, asked = TURN, "at a semaphore", None, asked - 1
        else:
            asked = asked + 1 if span.name == TELL else 0


def _opened_by(kind: str, body: Any, time: datetime) -> Span | None:
    match kind:
        case "activity_task_scheduled":
            return Span("activity", body.activity_type.name, time)
        case "timer_started":
            length = body.start_to_fire_timeout.ToTimedelta()
            return Span("timer", str(length), time, due=time + length)
        case "start_child_workflow_execution_initiated":
            name = f"{body.workflow_type.name} {body.workflow_id}"
            goes_on = body.parent_close_policy == ParentClosePolicy.PARENT_CLOSE_POLICY_ABANDON
            return Span("child", name, time, child=body.workflow_id, outlives_its_run=goes_on)
        case "nexus_operation_scheduled":
            return Span("operation", f"{body.service} {body.operation}", time)
        case "workflow_execution_update_accepted":
            return Span("update", body.accepted_request.input.name, time)
        case "workflow_execution_signaled" if body.signal_name not in (NEWS, LOST_WORKER):
            return Span("signal", body.signal_name, time, time, "received")
        case "workflow_execution_cancel_requested":
            return Span("cancel", body.cause, time, time, "received")
        case "workflow_task_failed" if body.new_run_id:
            return Span("reset", "", time, time, "received")
        case "workflow_task_failed" if body.HasField("failure"):
            return Span("workflow task", "", time, time, "failed", failure=body.failure)
        case "marker_recorded" if body.marker_name == "core_local_activity":
            data = json.loads(body.details["data"].payloads[0].data)
            name, failure = data["activity_type"], _failure(body, "failure")
            status = "failed" if failure else "completed"
            return Span("local activity", name, time, time, status, data["attempt"], failure)
    return None


def _failure(body: Any, field: str) -> Failure | None:
    found = getattr(body, field) if hasattr(body, field) and body.HasField(field) else None
    return None if found and found.application_failure_info.type == PAUSED else found
