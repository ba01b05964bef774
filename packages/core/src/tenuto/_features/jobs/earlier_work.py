"""What a closed job has done, read from its history, so that a retry doesn't do it again."""

from collections.abc import Sequence

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.common import RawValue

from tenuto._app.rpc_errors import unless_gone
from tenuto._features.jobs import names
from tenuto._features.maps.batches import saved_outcomes
from tenuto._features.maps.headers import Items
from tenuto._features.maps.items import (
    BATCH,
    MAP_PART,
    OUTCOMES,
    OWN_MAP,
    carried_key,
    carry,
    is_failure,
    is_finished,
    name_in_a_batch,
)
from tenuto._features.transactions.key_recipe import key_of
from tenuto._features.transactions.resets import key_of_call
from tenuto._payloads.decoding import decoded, read_headers
from tenuto._payloads.packing import Item, unpack_items, unpacked


def key_of_its_call(
    sdk: Client, run_id: str, activity: str, events: Sequence[HistoryEvent]
) -> str | None:
    """The key of a job of one call, or None if its last arguments were never run."""
    for event in reversed(events):
        if event.workflow_execution_signaled_event_attributes.signal_name == names.AGAIN:
            break
        if _activity_of(event) == activity:
            return key_of_call(sdk, run_id, event)
    return None


class EarlierItems:
    """Lets each item carry its result if it has one, and its key if it may have begun."""

    def __init__(self, sdk: Client, activity: str, items: Sequence[Item]) -> None:
        self._sdk, self._activity, self._items = sdk, activity, items

    async def read(self, id: str, run_id: str, events: Sequence[HistoryEvent]) -> None:
        await self._read_run(id, run_id, events, first=0)
        started = [each.child_workflow_execution_started_event_attributes for each in events]
        # Children run one after another, so all but the last have reported everything.
        for child in [each for each in started if each.workflow_type.name == MAP_PART][-1:]:
            await self._read_child(
                child.workflow_execution.workflow_id, child.workflow_execution.run_id
            )
        for signal in (each.workflow_execution_signaled_event_attributes for each in events):
            if signal.signal_name == f"{OUTCOMES}:{OWN_MAP}":
                decode = self._sdk.data_converter.decode
                indexes, outcomes = await decode(signal.input.payloads, [list[int], RawValue])
                self._note(indexes, unpacked(outcomes.payload))

    async def _read_child(self, id: str, run_id: str) -> None:
        handle = self._sdk.get_workflow_handle(id, run_id=run_id)
        if history := await unless_gone(handle.fetch_history()):
            header = history.events[0].workflow_execution_started_event_attributes.header
            first = Items.read(await read_headers(self._sdk, header.fields, [Items.KEY])).first
            await self._read_run(id, run_id, history.events, first)

    async def _read_run(
        self, id: str, run_id: str, events: Sequence[HistoryEvent], first: int
    ) -> None:
        # Single items are called in their order, and their calls don't say which they are.
        rest = range(first, len(self._items))
        waiting = iter([index for index in rest if not is_finished(self._items[index])])
        calls: dict[int, range] = {}
        batches: dict[str, range] = {}
        for event in events:
            completed = event.activity_task_completed_event_attributes
            if _activity_of(event) == self._activity:
                index = next(waiting)
                calls[event.event_id] = range(index, index + 1)
                self._keep_key(index, key_of_call(self._sdk, run_id, event))
            elif _activity_of(event) == BATCH:
                activity_id = event.activity_task_scheduled_event_attributes.activity_id
                calls[event.event_id] = batches[activity_id] = await self._read_batch(run_id, event)
            elif indexes := calls.get(completed.scheduled_event_id):
                [result] = await decoded(self._sdk, completed.result.payloads)
                self._note(indexes, unpacked(result) if batches else [result])
        run = await self._sdk.get_workflow_handle(id, run_id=run_id).describe()
        for pending in run.raw_description.pending_activities:
            if pending.activity_id in batches and (saved := pending.heartbeat_details.payloads):
                [text] = await self._sdk.data_converter.decode(saved[:1])
                self._note(batches[pending.activity_id], saved_outcomes(text))

    async def _read_batch(self, run_id: str, event: HistoryEvent) -> range:
        call = event.activity_task_scheduled_event_attributes
        batch = Items.read(await read_headers(self._sdk, call.header.fields, [Items.KEY]))
        [part] = await decoded(self._sdk, call.input.payloads)
        indexes = range(batch.first, batch.first + len(unpack_items(part, batch.many.arity)))
        for index in indexes:
            name = name_in_a_batch(batch.label, index)
            self._keep_key(index, key_of(self._sdk.namespace, run_id, self._activity, name, None))
        return indexes

    def _keep_key(self, index: int, key: str) -> None:
        carry(self._items[index], key=carried_key(self._items[index]) or key)

    def _note(self, indexes: Sequence[int], outcomes: Sequence[Payload]) -> None:
        for index, outcome in zip(indexes, outcomes, strict=False):
            if not is_failure(outcome):
                carry(self._items[index], outcome=outcome)


def _activity_of(event: HistoryEvent) -> str:
    return event.activity_task_scheduled_event_attributes.activity_type.name
