"""Counting the attempts of items, of which the server knows nothing."""

import dataclasses
import time
from collections.abc import Mapping
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.common import RetryPolicy

from tenuto._features.maps.headers import Items
from tenuto._features.maps.items import carried_key, name_in_a_batch
from tenuto._payloads.packing import Item
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import backoff
from tenuto._worker.reporting import is_retried


class ItemCalls:
    """The calls of a batch's items, or of an inline job's, one item after another."""

    def __init__(self, items: Items, headers: Mapping[str, Payload], within: activity.Info) -> None:
        self._items = items
        self._template = Start(activity_type=items.activity, header_fields=headers, is_local=True)
        self._template.workflow_execution.workflow_id = within.workflow_id or ""
        self._template.workflow_execution.run_id = within.workflow_run_id or ""
        self._template.current_attempt_scheduled_time.FromDatetime(
            within.current_attempt_scheduled_time
        )
        self.policy = self._template.retry_policy
        (items.options.retry_policy or RetryPolicy()).apply_to_proto(self.policy)
        self._info = dataclasses.replace(
            within,
            activity_type=items.activity,
            retry_policy=items.options.retry_policy,
            is_local=True,
            heartbeat_details=[],
            heartbeat_timeout=None,
        )
        self.tries = 0
        """How many attempts of the present item have begun."""
        self.since = 0.0
        """When the present item's first attempt began."""

    @property
    def is_on_its_last(self) -> bool:
        return 0 < self.policy.maximum_attempts <= self.tries

    def next_attempt(self, item: Item, index: int) -> tuple[Start, activity.Info] | None:
        """Return None if the item has used up its attempts or its time."""
        self.since = self.since if self.tries else time.time()
        left = self._time_left()
        if self.is_on_its_last or (left is not None and left <= timedelta(0)):
            return None
        self.tries += 1
        return self.attempt(item, index, left)

    def attempt(
        self, item: Item, index: int, left: timedelta | None
    ) -> tuple[Start, activity.Info]:
        """The present attempt, which has that much time `left` of the item's own."""
        for_it = self._items.options.start_to_close_timeout
        id, rules = name_in_a_batch(self._items.label, index), self._items.rules
        rules = dataclasses.replace(rules, key=key) if (key := carried_key(item)) else rules
        start = Start(activity_id=id, input=item, attempt=self.tries)
        start.MergeFrom(self._template)
        start.started_time.FromNanoseconds(time.time_ns())
        start.MergeFrom(Start(header_fields=rules.as_headers()))
        if for_it:
            start.start_to_close_timeout.FromTimedelta(for_it)
        if left:
            start.schedule_to_close_timeout.FromTimedelta(left)
        return start, dataclasses.replace(
            self._info,
            activity_id=id,
            attempt=self.tries,
            task_token=self._info.task_token + f"{id} {self.tries}".encode(),
            start_to_close_timeout=for_it,
            schedule_to_close_timeout=left,
        )

    def pause_after(self, start: Start, error: Exception) -> timedelta | None:
        """The time until the next attempt, or None if that failure is final."""
        pause = getattr(error, "next_retry_delay", None) or timedelta(seconds=backoff(start))
        left = self._time_left()
        return pause if is_retried(start, error) and (left is None or pause < left) else None

    def _time_left(self) -> timedelta | None:
        in_all = self._items.options.schedule_to_close_timeout
        return in_all and in_all - timedelta(seconds=time.time() - self.since)
