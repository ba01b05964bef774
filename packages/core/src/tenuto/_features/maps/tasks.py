"""Running some of a map's items as activities, a few at a time. Histories hold what this does."""

import asyncio
import dataclasses
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeAlias

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

from tenuto._base.generics import Options
from tenuto._definitions.headers import CallRules, sending
from tenuto._definitions.options import AUTO_HEARTBEAT_TIMEOUT
from tenuto._features.events.messages import Audience
from tenuto._features.maps.headers import Items
from tenuto._features.maps.items import (
    BATCH,
    MAP_PART,
    OWN_MAP,
    carried_key,
    carried_outcome,
    failed,
    is_failure,
    is_finished,
)
from tenuto._payloads.packing import Item, in_parts, pack_items, unpacked
from tenuto._sdk.workflows import is_being_evicted
from tenuto._workflow.blocks import wait_despite_cancellation
from tenuto._workflow.outbound import queue_for

Take: TypeAlias = Callable[[int, Payload], None]
"""Is given an item's index and its outcome."""

_MOST_AT_ONCE = 1000
_BATCH_BYTES = 100_000
_CARRIED_WITHOUT_A_PAUSE = 2000
_LETS_ITEMS_FINISH = "tenuto-items-finish-v1"
_TIME_TO_FINISH = timedelta(seconds=5)


async def run_tasks(items: Items, part: Sequence[Item], take: Take) -> None:
    """Run the items, up to the first failure unless exceptions are returned."""
    many = items.many
    batches = in_parts(part, many.batch_size, _BATCH_BYTES)
    first, has_failed, is_over = items.first, False, False

    carried = 0

    async def next_outcomes(index: int, batch: Sequence[Item]) -> list[Payload]:
        nonlocal carried
        are_finished, alike = next(itertools.groupby(batch, is_finished))
        if not are_finished:
            return await _run(dataclasses.replace(items, first=index), list(alike))
        outcomes = [*map(carried_outcome, alike)]
        if (carried := carried + len(outcomes)) > _CARRIED_WITHOUT_A_PAUSE:
            await workflow.sleep(0.001)  # The SDK limits how long a workflow may run at a stretch.
            carried = 0
        return outcomes

    async def work() -> None:
        nonlocal first, has_failed
        for batch in batches:  # The workers share it.
            index, first = first, first + len(batch)
            while batch and not (has_failed or is_over):
                outcomes = await next_outcomes(index, batch)
                for number, outcome in enumerate(outcomes, index):
                    take(number, outcome)
                    has_failed |= is_failure(outcome) and not many.return_exceptions
                index, batch = index + len(outcomes), batch[len(outcomes) :]
            if has_failed or is_over:
                return

    count = min(many.concurrency, _MOST_AT_ONCE, len(part))
    running = [asyncio.create_task(work()) for _ in range(count)]
    ended: list[asyncio.Task[None]] = []

    def note_end(task: asyncio.Task[None]) -> None:
        nonlocal has_failed
        ended.append(task)
        has_failed |= not task.cancelled() and task.exception() is not None

    async def stop() -> bool:
        """A task waits for its activity's end only if its `cancellation_type` says so."""
        nonlocal is_over
        is_over = True
        for task in running:
            task.cancel()
        return await wait_despite_cancellation(lambda: len(ended) == count)

    for task in running:
        task.add_done_callback(note_end)
    try:
        await workflow.wait_condition(lambda: has_failed or len(ended) == count)
        is_of_a_job = items.label == OWN_MAP
        if is_of_a_job and len(ended) < count and workflow.patched(_LETS_ITEMS_FINISH):
            with suppress(TimeoutError):  # So that a retry needn't run them again.
                await workflow.wait_condition(lambda: len(ended) == count, timeout=_TIME_TO_FINISH)
        for task in ended:
            task.result()
    except asyncio.CancelledError:
        if not is_being_evicted():
            await stop()
        raise
    if await stop():
        raise asyncio.CancelledError


async def _run(items: Items, batch: Sequence[Item]) -> list[Payload]:
    """The outcomes of the first of them, or of all."""
    options = items.options.given()
    if items.many.batch_size > 1:
        name, args = BATCH, [RawValue(pack_items(batch))]
        headers = items.as_headers() | CallRules(semaphore=items.rules.semaphore).as_headers()
        options = _for_a_batch(items, options, len(batch))
    else:
        name, args = items.activity, [*map(RawValue, batch[0])]
        headers = dataclasses.replace(items.rules, key=carried_key(batch[0])).as_headers()
    try:
        with sending(headers | _audience().as_headers()):
            result = await workflow.execute_activity(
                name, args=args, result_type=RawValue, **options
            )
    except ActivityError as error:
        if isinstance(error.cause, CancelledError):
            raise asyncio.CancelledError from None
        converter = workflow.payload_converter()
        return [failed(error.cause or error, items.activity, items.first, converter)]
    return unpacked(result.payload) if name == BATCH else [result.payload]


def _audience() -> Audience:
    info = workflow.info()
    run = info.parent if info.parent and info.workflow_type == MAP_PART else info
    return Audience(run.workflow_id, run.run_id)


def _for_a_batch(items: Items, options: Options, count: int) -> Options:
    """The batch counts the attempts and the time of each item itself."""
    for_each = options.get("start_to_close_timeout") or options["schedule_to_close_timeout"]
    return options | {
        "task_queue": options.get("task_queue") or queue_for(items.activity),
        "start_to_close_timeout": min(count * (for_each + timedelta(seconds=5)), timedelta(3650)),
        "schedule_to_close_timeout": None,
        "heartbeat_timeout": AUTO_HEARTBEAT_TIMEOUT,
        "retry_policy": RetryPolicy(maximum_interval=timedelta(seconds=10)),
        "summary": f"{items.activity}, from item {items.first:,}",
    }
