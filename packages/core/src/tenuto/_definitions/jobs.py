"""What a job's caller and its workflow agree on. Histories hold these names."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from temporalio.api.common.v1 import Payload, Payloads

AGAIN = "tenuto.job.again.v1"
MORE_ITEMS = "tenuto.job.items.v1"
RESULTS = "tenuto.job.results.v1"
BATCH = "tenuto.batch.v1"
MAP_PART = "tenuto.map.v1"
OUTCOMES = "tenuto.map.outcomes.v1"
OWN_MAP = "job"
"""The label of the map that a job of many items runs."""
PAGED = "tenuto-paged-v1"
"""In the metadata of a result that only counts the items. The query RESULTS has theirs."""
PART_BYTES = 1_000_000
_PREFIX = "job:"
_OUTCOME, _KEY = "tenuto-outcome-v1", "tenuto-key-v1"

Item: TypeAlias = Sequence[Payload]
"""The arguments of one call."""


def job_type(activity: str) -> str:
    return _PREFIX + activity


def activity_of(workflow_type: str) -> str | None:
    """If that is the type of a job."""
    return workflow_type.removeprefix(_PREFIX) if workflow_type.startswith(_PREFIX) else None


def paged(count: int, failures: int) -> Payload:
    """In place of a job's results, which are then to be asked for."""
    metadata = {"encoding": b"json/plain", PAGED: b"%d" % count}
    return Payload(
        metadata=metadata, data=json.dumps({"items": count, "failed": failures}).encode()
    )


def packed(payloads: Iterable[Payload]) -> Payload:
    """Many payloads as one, which a codec then encrypts in one go."""
    data = zlib.compress(Payloads(payloads=payloads).SerializeToString(), 1)
    return Payload(metadata={"encoding": b"binary/plain"}, data=data)


def unpacked(payload: Payload) -> list[Payload]:
    return list(Payloads.FromString(zlib.decompress(payload.data)).payloads)


def pack_items(items: Iterable[Item]) -> Payload:
    return packed(payload for item in items for payload in item)


def unpack_items(payload: Payload, arity: int) -> list[Item]:
    flat = unpacked(payload)
    return [flat[start : start + arity] for start in range(0, len(flat), arity)]


def name_in_a_batch(label: str, index: int) -> str:
    return f"item {label}-{index}"


def size_of(item: Item) -> int:
    return sum(payload.ByteSize() for payload in item)


def in_parts(items: Iterable[Item], most: int, most_bytes: int) -> Iterator[list[Item]]:
    """An item that is larger than `most_bytes` is a part by itself."""
    part: list[Item] = []
    size = 0
    for item in items:
        own = size_of(item)
        if part and size + own > most_bytes:
            yield part
            part, size = [], 0
        part.append(item)
        size += own
        if len(part) == most:
            yield part
            part, size = [], 0
    if part:
        yield part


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
    return item[0].metadata.get(_KEY, b"").decode() or None
