"""The batch of a map, which retries its items itself and keeps their results."""

from temporalio import activity, exceptions
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from tenuto._base.generics import Function
from tenuto._definitions.options import AUTO_HEARTBEAT_TIMEOUT
from tenuto._features.maps.batches import MOST_BYTES, Batch, timeout
from tenuto._features.maps.headers import Items
from tenuto._features.maps.item_calls import ItemCall, MapCalls
from tenuto._features.maps.items import BATCH, failed, is_failure
from tenuto._features.transactions.call_notes import HEADER, CallNote
from tenuto._features.transactions.keys import note_of
from tenuto._payloads.packing import unpack_items
from tenuto._worker.attempt import current_attempt
from tenuto._worker.feature import Host

# The server keeps the heartbeats of a run's batches together, in at most 8 MB.
_BYTES_OF_ALL_BATCHES = 2_000_000


def batch_activity(host: Host) -> Function:
    @activity.defn(name=BATCH)
    async def run_batch(part: RawValue) -> RawValue:
        items = Items.read(current_attempt.get().headers)
        return RawValue(await _MapBatch(host, items, part.payload).run())

    return run_batch


class _MapBatch(Batch):
    def __init__(self, host: Host, items: Items, part: Payload) -> None:
        self._items, self._rows = items, unpack_items(part, items.many.arity)
        most_bytes = min(MOST_BYTES, _BYTES_OF_ALL_BATCHES // min(items.many.concurrency, 1000))
        super().__init__(host, items.activity, len(self._rows), most_bytes)
        attempt = current_attempt.get()
        headers = {k: v for k, v in attempt.headers.items() if k not in (HEADER, Items.KEY)}
        noted = CallNote(fences=note_of(attempt).fences).add_to(headers)
        self._calls = MapCalls(items, noted, activity.info())
        host.adjust_retries(self._calls.policy)

    async def outcome_of(self, index: int) -> Payload:
        number = self._items.first + index
        call = self.resume(self._calls.of(self._rows[index], number))
        if not (attempt := call.next_attempt()):
            lost = timeout(exceptions.TimeoutType.HEARTBEAT)
            return await self._committed(call) or self._failed(lost, number)
        outcome = await self.attempt(call, *attempt)
        if not isinstance(outcome, Exception):
            return outcome
        if (pause := call.pause_after(attempt[0], outcome)) is None:
            return self._failed(outcome, number)
        raise exceptions.ApplicationError(
            f"Item {number} of {self.name} has failed, and will be retried",
            next_retry_delay=pause,
            category=exceptions.ApplicationErrorCategory.BENIGN,
        ) from outcome

    def is_the_end(self, outcome: Payload) -> bool:
        return is_failure(outcome) and not self._items.many.return_exceptions

    async def _committed(self, call: ItemCall) -> Payload | None:
        """The result of an item whose last attempt committed, and then lost its worker."""
        if not self.each.runner.record.behaviour.transactional:
            return None
        start, info = call.attempt(AUTO_HEARTBEAT_TIMEOUT)
        start.header_fields[HEADER].CopyFrom(CallNote(only_looks=True).add_to({})[HEADER])
        found = await self.each.run(start, info)
        return found if found.metadata else None

    def _failed(self, error: BaseException, number: int) -> Payload:
        return failed(error, self.name, number, activity.payload_converter())
