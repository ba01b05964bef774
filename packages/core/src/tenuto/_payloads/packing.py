"""Many payloads as one, and lists of calls in parts of a bounded size."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from temporalio.api.common.v1 import Payload, Payloads

PART_BYTES = 1_000_000
Item: TypeAlias = Sequence[Payload]
"""The arguments of one call."""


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


def size_of(item: Item) -> int:
    return sum(payload.ByteSize() for payload in item)


def in_parts(items: Iterable[Item], most: int, most_bytes: int) -> Iterator[list[Item]]:
    """Split items into parts, by count and by size. An oversized item is a part by itself."""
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
