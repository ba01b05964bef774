"""In a job of many items: gathering its parts, running them, and keeping their outcomes."""

from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from tenuto._base.generics import Hint
from tenuto._features.jobs import names
from tenuto._features.maps.headers import Items, Many
from tenuto._features.maps.items import is_failure, value_of
from tenuto._features.maps.workflow import run_items
from tenuto._payloads.packing import PART_BYTES, Item, in_parts, pack_items, unpack_items

_PATIENCE_FOR_ITEMS = timedelta(hours=1)


class ManyItems:
    def __init__(self, first_parts: Sequence[RawValue]) -> None:
        self.parts = list(first_parts)
        self._outcomes: list[Payload] = []

    def page(self, first: int) -> RawValue:
        rest = ([each] for each in self._outcomes[first:])
        return RawValue(pack_items(next(in_parts(rest, 50_000, PART_BYTES), ())))

    async def gather(self, many: Many) -> Sequence[Item]:
        items: list[Item] = []
        while len(items) < many.count:
            try:
                if not self.parts:
                    await workflow.wait_condition(
                        lambda: bool(self.parts), timeout=_PATIENCE_FOR_ITEMS
                    )
            except TimeoutError:
                raise ApplicationError(
                    f"Its caller sent only {len(items):,} of {many.count:,} items, so none has run."
                ) from None
            items += unpack_items(self.parts.pop(0).payload, many.arity)
        return items

    async def run(self, items: Items, rows: Sequence[Item], returns: Hint) -> RawValue:
        many, converter = items.many, workflow.payload_converter()
        values: list[object] = [None] * many.count
        self._outcomes = [Payload()] * many.count

        size = failures = unreadable = 0

        def take(index: int, outcome: Payload) -> None:
            nonlocal size, failures, unreadable
            self._outcomes[index] = outcome
            # A size is only estimated, since writing too many at once would block the worker.
            size, failures = size + len(outcome.data) + 5, failures + is_failure(outcome)
            try:
                values[index] = value_of(outcome, returns, converter)
            except Exception:  # As with a single job, that is for the reader to hear of.
                unreadable += 1

        await run_items(items, rows, take, items_at_a_time=50_000)
        if not (failures or unreadable) and size < PART_BYTES:
            return RawValue(converter.to_payloads([values])[0])
        return RawValue(names.paged(many.count, failures, many.return_exceptions))
