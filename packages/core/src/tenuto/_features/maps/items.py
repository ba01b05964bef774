"""What `map` and `enqueue_many` share: their options, their items, and the items' outcomes."""

import itertools
import re
from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, Protocol, TypedDict, TypeVar

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.converter import DefaultFailureConverter, PayloadConverter

from tenuto._base.errors import suggest
from tenuto._base.generics import Hint, P
from tenuto._definitions.specs import ActivitySpec
from tenuto._features.maps.headers import Many
from tenuto._payloads.packing import Item

BATCH = "tenuto.batch.v1"
MAP_PART = "tenuto.map.v1"
OUTCOMES = "tenuto.map.outcomes.v1"
OWN_MAP = "job"
"""The label of the map that a job of many items runs."""
_OUTCOME, _KEY = "tenuto-outcome-v1", "tenuto-key-v1"

_MOST_ITEMS = 500_000
_FAILED = b"binary/tenuto-failure-v1"
_failures = DefaultFailureConverter()
_Gives = TypeVar("_Gives", covariant=True)


class Takes(Protocol[P, _Gives]):
    """An activity as what it can be called with, so that defaulted parameters may be left out."""

    def start(self, *args: P.args, **kwargs: P.kwargs) -> Awaitable[_Gives]: ...


class MapOptions(TypedDict, total=False):
    concurrency: int
    batch_size: int


def rows_of(
    spec: ActivitySpec, iterables: Sequence[Iterable[object]], **options: Any
) -> tuple[list[tuple[object, ...]], Many]:
    """The arguments of each call, and the checked options."""
    name = spec.name
    given = {"concurrency": 20, "batch_size": 1, "return_exceptions": False}
    for option in options.keys() - given.keys():
        raise TypeError(f"{name}: unknown option {option!r}. {suggest(option, given)}")
    options = given | options
    for option in MapOptions.__annotations__:
        if type(options[option]) is not int or options[option] < 1:
            raise ValueError(f"{name}: {option} must be a whole number, 1 or more.")
    is_replayed = workflow.in_workflow() and workflow.unsafe.is_replaying()
    has_rate = spec.behaviour.has_rate and not is_replayed  # It may be newer than the call.
    if options["batch_size"] > 1 and (has_rate or spec.behaviour.remote):
        why = "is remote" if spec.behaviour.remote else "has a rate limit, which counts tasks"
        raise ValueError(f"{name} {why}, so its items can't run in batches.")
    if spec.option("activity_id"):
        raise TypeError(f"{name}: its items can't share one activity_id.")
    columns = columns_of(spec, iterables)
    spec.signature.positions(*spec.signature.split(columns))
    return list(zip(*columns, strict=True)), Many(len(columns[0]), len(columns), **options)


def columns_of(spec: ActivitySpec, iterables: Sequence[Iterable[object]]) -> list[list[object]]:
    name = spec.name
    if not iterables or any(
        isinstance(each, str | bytes) or not isinstance(each, Iterable) for each in iterables
    ):
        raise TypeError(f"{name}: pass a list of items for each of its parameters.")
    # A map that was once accepted must replay.
    most = None if workflow.in_workflow() and workflow.unsafe.is_replaying() else _MOST_ITEMS + 1
    columns = [list(itertools.islice(each, most)) for each in iterables]
    if any(len(each) == most for each in columns):
        raise ValueError(f"{name}: a list has more than {_MOST_ITEMS:,} items. Split it.")
    if len({len(each) for each in columns}) > 1:
        lengths = " and ".join(f"{len(each):,}" for each in columns)
        raise ValueError(f"{name}: the lists of its arguments have {lengths} items.")
    return columns


def failed(
    error: BaseException, activity: str, index: int | None, converter: PayloadConverter
) -> Payload:
    """The outcome of an item that has failed for good: an ActivityError that names it."""
    message = "Activity task failed" if index is None else f"Item {index} of {activity} has failed"
    failure = Failure(message=message)
    failure.activity_failure_info.activity_type.name = activity
    failure.activity_failure_info.activity_id = "1" if index is None else f"item {index}"
    _failures.to_failure(error, converter, failure.cause)
    return Payload(metadata={"encoding": _FAILED}, data=failure.SerializeToString())


def is_failure(outcome: Payload) -> bool:
    return outcome.metadata.get("encoding") == _FAILED


def value_of(outcome: Payload, hint: Hint, converter: PayloadConverter) -> object:
    """An item's result, or its exception."""
    if is_failure(outcome):
        return _failures.from_failure(Failure.FromString(outcome.data), converter)
    return converter.from_payloads([outcome], [hint] if hint else None)[0]


def part_id(owner: str, suffix: str) -> str:
    return f"{owner[:200]}/map-{suffix}"


def owner_of_part(id: str) -> str:
    """The id of the workflow whose map that child runs. Any other id is returned as it is."""
    return re.sub("/map-[0-9a-f]{32}$", "", id)


def name_in_a_batch(label: str, index: int) -> str:
    return f"item {label}-{index}"


def carry(item: Item, *, outcome: Payload | None = None, key: str | None = None) -> None:
    """Let an item bring what it had in a run that is being retried."""
    if outcome is not None:
        item[0].metadata[_OUTCOME] = outcome.SerializeToString()
        item[0].metadata.pop(_KEY, None)
    elif key:
        item[0].metadata[_KEY] = key.encode()


def carried_outcome(item: Item) -> Payload:
    return Payload.FromString(item[0].metadata[_OUTCOME])


def is_finished(item: Item) -> bool:
    return _OUTCOME in item[0].metadata


def carried_key(item: Item) -> str | None:
    return (item[0].metadata.get(_KEY, b"").decode() or None) if item else None
