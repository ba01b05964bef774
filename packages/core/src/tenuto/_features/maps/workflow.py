"""`activity.map`. Histories hold what this does, so change it only behind `workflow.patched`.

A few hundred tasks run in the calling workflow. More would fill its history, so they run in child
workflows, one after another, which send their results back as signals.
"""

import asyncio
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, VersioningBehavior
from temporalio.exceptions import ChildWorkflowError

from tenuto._base.errors import TenutoError
from tenuto._base.generics import Options
from tenuto._base.side_queues import features_queue
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import rules_of
from tenuto._definitions.headers import sending
from tenuto._definitions.workflow_calls import WorkflowCalls
from tenuto._features.events.live import Live
from tenuto._features.events.messages import Progress
from tenuto._features.maps.headers import Items, StoredOptions
from tenuto._features.maps.items import MAP_PART, OUTCOMES, is_failure, part_id, rows_of, value_of
from tenuto._features.maps.tasks import Take, run_tasks
from tenuto._features.patterns.pinning import is_pinned
from tenuto._payloads.fit import why_unreadable
from tenuto._payloads.packing import (
    PART_BYTES,
    Item,
    in_parts,
    pack_items,
    size_of,
    unpack_items,
    unpacked,
)
from tenuto._sdk.workflows import fail_task, is_being_evicted, notes_of_this_run
from tenuto._workflow.blocks import open_blocks, wait_despite_cancellation
from tenuto._workflow.run_state import IS_VERSIONED

_MOST_OWN_TASKS = 500
_MOST_OWN_BYTES = 4_000_000
_MOST_TASKS_OF_A_CHILD = 1000
_MOST_REPORTS = 400
_Cancellation = workflow.ActivityCancellationType


async def run_map(
    activity: BaseActivity[..., Any, Any], iterables: Sequence[Iterable[object]], options: Options
) -> list[object]:
    if not workflow.in_workflow():
        raise TenutoError(f"Only a workflow can map. Use {activity.__name__}.enqueue_many(...).")
    spec = spec_of(activity)
    rows, many = rows_of(spec, iterables, **options)
    signature, converter = spec.signature, workflow.payload_converter()
    values: list[object] = [None] * many.count

    def written() -> Iterator[Item]:
        for index, row in enumerate(map(Arguments.of, rows)):
            is_new = not workflow.unsafe.is_replaying()
            if is_new and (error := row.first_misfit(signature, why_unreadable)):
                fail_task(TypeError(f"Item {index} of {error}"))
            yield converter.to_payloads(row)

    def take(index: int, outcome: Payload) -> None:
        values[index] = value_of(outcome, signature.returns, converter)

    label = str(next(notes_of_this_run().setdefault("maps", itertools.count(1))))
    stored = StoredOptions.of(WorkflowCalls(spec).options())
    items = Items(spec.name, stored, rules_of(spec), many, label)
    # Writing more at once could take longer than the SDK lets a workflow run without a pause.
    await run_items(items, written(), take, items_at_a_time=2500)
    return values


async def run_items(
    items: Items, source: Iterable[Item], take: Take, *, items_at_a_time: int
) -> None:
    """Gives each outcome to `take`. Raises the first failure, unless exceptions are returned."""
    many, live, done = items.many, Live.of_this_run(), itertools.count(1)
    failures: list[Payload] = []

    def note(index: int, outcome: Payload) -> None:
        if is_failure(outcome) and not many.return_exceptions:
            failures.append(outcome)
        else:
            take(index, outcome)
            live.set_progress(Progress(next(done), many.count, items.activity))

    live.set_progress(Progress(0, many.count, items.activity))
    is_small, size = many.count <= _MOST_OWN_TASKS * many.batch_size, 0
    most = min(items_at_a_time, _MOST_TASKS_OF_A_CHILD * many.batch_size)
    for part in in_parts(source, most, PART_BYTES):
        size += sum(map(size_of, part))
        runs_here = (is_small and size < _MOST_OWN_BYTES) or is_pinned()
        await (run_tasks if runs_here else _run_in_a_child)(items, part, note)
        if failures:
            error = value_of(failures[0], None, workflow.payload_converter())
            assert isinstance(error, BaseException)
            raise error
        items = dataclasses.replace(items, first=items.first + len(part))


async def _run_in_a_child(items: Items, part: Sequence[Item], take: Take) -> None:
    def receive(indexes: list[int], outcomes: RawValue) -> None:
        for index, outcome in zip(indexes, unpacked(outcomes.payload), strict=True):
            take(index, outcome)

    info = workflow.info()
    # A child keeps to its parent's build only on a queue of that build.
    is_versioned = workflow.extern_functions().get(IS_VERSIONED, bool)()
    if open_blocks.get() and items.options.cancellation_type in (None, _Cancellation.TRY_CANCEL):
        # A semaphore or a saga waits for the child, which must then wait for its items.
        patient = dataclasses.replace(
            items.options, cancellation_type=_Cancellation.WAIT_CANCELLATION_COMPLETED
        )
        items = dataclasses.replace(items, options=patient)
    workflow.set_signal_handler(f"{OUTCOMES}:{items.label}", receive)
    try:
        with sending(items.as_headers()):
            await workflow.execute_child_workflow(
                MAP_PART,
                RawValue(pack_items(part)),
                id=part_id(info.workflow_id, workflow.uuid4().hex),
                task_queue=info.task_queue if is_versioned else features_queue(info.task_queue),
                static_summary=f"{items.activity}, from item {items.first:,}",
            )
    except ChildWorkflowError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from None
        raise


@workflow.defn(name=MAP_PART, sandboxed=False)
class MapPart:
    def __init__(self) -> None:
        self._items = Items.read(workflow.info().headers)
        self._unreported: dict[int, Payload] = {}

    @workflow.run
    async def run(self, part: RawValue) -> None:
        items = unpack_items(part.payload, self._items.many.arity)
        enough = self._items.many.count // _MOST_REPORTS + 1
        running = asyncio.create_task(run_tasks(self._items, items, self._unreported.__setitem__))
        try:
            while not running.done() or self._unreported:
                await workflow.wait_condition(
                    lambda: running.done() or len(self._unreported) >= enough
                )
                await self._report()
        except asyncio.CancelledError:
            if is_being_evicted():
                raise
            running.cancel()
            await wait_despite_cancellation(running.done)
            raise
        running.result()

    async def _report(self) -> None:
        parent = workflow.info().parent
        assert parent
        caller = workflow.get_external_workflow_handle(parent.workflow_id, run_id=parent.run_id)
        unreported = ([each] for each in self._unreported.values())
        outcomes = next(in_parts(unreported, 10_000, PART_BYTES), [])
        if indexes := list(itertools.islice(self._unreported, len(outcomes))):
            for index in indexes:
                del self._unreported[index]
            name = f"{OUTCOMES}:{self._items.label}"
            await caller.signal(name, args=[indexes, RawValue(pack_items(outcomes))])


@workflow.defn(name=MAP_PART, sandboxed=False, versioning_behavior=VersioningBehavior.PINNED)
class PinnedMapPart(MapPart):
    @workflow.run
    async def run(self, part: RawValue) -> None:
        await super().run(part)
