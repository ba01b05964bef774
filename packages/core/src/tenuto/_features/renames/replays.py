"""A replayed call takes the name that its history has.

A patch marker could not tell a run that used the new name before the alias was declared from one
that used the old.
"""

import functools
import json
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from temporalio import workflow
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory

from tenuto._app.application import Application
from tenuto._definitions.registry import Registry
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion
from tenuto._workflow.blocks import ActivityInput
from tenuto._workflow.run_state import Errand, RunState, StartActivity


class EarlierNames(RunState):
    def __init__(self, info: workflow.Info, *, hears_events: bool) -> None:
        self._info = info
        self._renamed: set[str] = set()
        """The names under which this run has called activities that have aliases."""
        self._recorded: dict[tuple[str, str], deque[str]] | None = None
        """The names in the history, by each call's present name and its id."""

    def start_activity(
        self, input: ActivityInput, proceed: StartActivity, registry: Registry, *, is_own: bool
    ) -> workflow.ActivityHandle[Any]:
        if (record := registry.declared.get(input.activity)) and record.behaviour.aliases:
            self._renamed.add(input.activity)
        return proceed(input)

    def after(
        self, activation: WorkflowActivation, completion: WorkflowActivationCompletion
    ) -> Errand | None:
        if not (self._renamed and activation.is_replaying):
            return None
        calls = [
            call
            for each in completion.successful.commands
            for call in (each.schedule_activity, each.schedule_local_activity)
            if call.activity_type in self._renamed
        ]
        return functools.partial(self._restore, calls) if calls else None

    async def _restore(self, calls: list[Any], app: Application) -> None:
        present = _present_names(app.registry)
        if self._recorded is None:
            recorded = defaultdict[tuple[str, str], deque[str]](deque)
            id, run_id = self._info.workflow_id, self._info.run_id
            handle = app.connection.client.get_workflow_handle(id, run_id=run_id)
            async for event in handle.fetch_history_events():
                if (found := _call_in(event)) and found[0] in present:
                    recorded[present[found[0]], found[1]].append(found[0])
            self._recorded = recorded
        for call in calls:
            if names := self._recorded.get((present[call.activity_type], call.activity_id)):
                call.activity_type = names.popleft()


def with_present_names(history: WorkflowHistory, registry: Registry) -> WorkflowHistory | None:
    """A copy of the history as today's code would have made it, if that differs."""
    present, events = _present_names(registry), []
    for event in history.events:
        name, _ = _call_in(event) or ("", "")
        events.append(_renamed(event, present[name]) if present.get(name, name) != name else event)
    return None if events == list(history.events) else WorkflowHistory(history.workflow_id, events)


def _present_names(registry: Registry) -> Mapping[str, str]:
    records = (each for each in registry.declared.values() if each.behaviour.aliases)
    return {str(each.name): str(each.present_name) for each in records}


def _call_in(event: HistoryEvent) -> tuple[str, str] | None:
    """The name and the id of the activity that the event records."""
    if (scheduled := event.activity_task_scheduled_event_attributes).activity_id:
        return scheduled.activity_type.name, scheduled.activity_id
    if (marker := event.marker_recorded_event_attributes).marker_name == "core_local_activity":
        local = json.loads(marker.details["data"].payloads[0].data)
        return local["activity_type"], local["activity_id"]
    return None


def _renamed(event: HistoryEvent, name: str) -> HistoryEvent:
    copy = HistoryEvent.FromString(event.SerializeToString())
    if copy.HasField("marker_recorded_event_attributes"):
        payload = copy.marker_recorded_event_attributes.details["data"].payloads[0]
        payload.data = json.dumps(json.loads(payload.data) | {"activity_type": name}).encode()
    else:
        copy.activity_task_scheduled_event_attributes.activity_type.name = name
    return copy
