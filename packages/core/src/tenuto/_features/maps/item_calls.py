"""Counting the attempts of items, of which the server knows nothing."""

import copy
import dataclasses
import time
from collections.abc import Mapping
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RetryPolicy

from tenuto._features.maps.headers import Items, StoredOptions
from tenuto._features.maps.items import carried_key, name_in_a_batch
from tenuto._payloads.packing import Item
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import backoff
from tenuto._worker.reporting import is_retried


class ItemCalls:
    """What the calls of a batch's items, or of an inline job's, have in common."""

    def __init__(
        self,
        name: str,
        options: StoredOptions,
        headers: Mapping[str, Payload],
        within: activity.Info,
    ) -> None:
        self.time_in_all = options.schedule_to_close_timeout
        self.template = Start(activity_type=name, header_fields=headers, is_local=True)
        self.template.workflow_execution.workflow_id = within.workflow_id or ""
        self.template.workflow_execution.run_id = within.workflow_run_id or ""
        self.template.current_attempt_scheduled_time.FromDatetime(
            within.current_attempt_scheduled_time
        )
        if options.start_to_close_timeout:
            self.template.start_to_close_timeout.FromTimedelta(options.start_to_close_timeout)
        self.policy = self.template.retry_policy
        (options.retry_policy or RetryPolicy()).apply_to_proto(self.policy)
        self.info = dataclasses.replace(
            within,
            activity_type=name,
            retry_policy=options.retry_policy,
            is_local=True,
            heartbeat_details=[],
            heartbeat_timeout=None,
            start_to_close_timeout=options.start_to_close_timeout,
        )


class MapCalls(ItemCalls):
    def __init__(self, items: Items, headers: Mapping[str, Payload], within: activity.Info) -> None:
        super().__init__(
            items.activity, items.options, {**headers, **items.rules.as_headers()}, within
        )
        self._items = items

    def of(self, item: Item, index: int) -> "ItemCall":
        key, id = carried_key(item), name_in_a_batch(self._items.label, index)
        own = dataclasses.replace(self._items.rules, key=key).as_headers() if key else {}
        return ItemCall(self, id, item, own)


@dataclasses.dataclass
class ItemCall:
    calls: ItemCalls
    id: str
    item: Item
    headers: Mapping[str, Payload]
    """Those that it doesn't share with the other items."""
    tries: int = 0
    """How many of its attempts have begun."""
    since: float = dataclasses.field(default_factory=time.time)
    """The time from which its `schedule_to_close_timeout` counts."""

    @property
    def is_on_its_last(self) -> bool:
        return 0 < self.calls.policy.maximum_attempts <= self.tries

    def next_attempt(self) -> tuple[Start, activity.Info] | None:
        """Return None if the item has used up its attempts or its time."""
        left = self._time_left()
        if self.is_on_its_last or (left is not None and left <= timedelta(0)):
            return None
        self.tries += 1
        return self.attempt(left)

    def attempt(self, left: timedelta | None) -> tuple[Start, activity.Info]:
        """The present attempt, which has that much time `left` of the item's own."""
        start = Start()
        start.CopyFrom(self.calls.template)
        start.activity_id, start.attempt = self.id, self.tries
        start.input.extend(self.item)
        start.started_time.FromNanoseconds(time.time_ns())
        for name, header in self.headers.items():
            start.header_fields[name].CopyFrom(header)
        if left:
            start.schedule_to_close_timeout.FromTimedelta(left)
        info = copy.copy(self.calls.info)  # `dataclasses.replace` is much slower.
        vars(info).update(
            activity_id=self.id,
            attempt=self.tries,
            task_token=info.task_token + f"{self.id} {self.tries}".encode(),
            schedule_to_close_timeout=left,
        )
        return start, info

    def pause_after(self, start: Start, error: Exception) -> timedelta | None:
        """The time until the next attempt, or None if that failure is final."""
        pause = getattr(error, "next_retry_delay", None) or timedelta(seconds=backoff(start))
        left = self._time_left()
        return pause if is_retried(start, error) and (left is None or pause < left) else None

    def _time_left(self) -> timedelta | None:
        in_all = self.calls.time_in_all
        return in_all and in_all - timedelta(seconds=time.time() - self.since)
