"""Visiting the values inside a value."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel


def fields_of(value: Any) -> Mapping[str, object] | None:
    """The fields of a model or a dataclass, or None for anything else."""
    if isinstance(value, BaseModel):
        names, own = type(value).__pydantic_fields__, value.__dict__
        return own if len(own) == len(names) else {name: own.get(name) for name in names}
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def children(value: object) -> Iterable[object]:
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    parts = value if isinstance(value, dict) else fields_of(value)
    return parts.values() if parts else ()


def map_leaves(value: Any, change: Callable[[object], object], *, and_sets: bool = False) -> object:
    """Apply `change` to each leaf, in a stable order. Only what changes is written to."""

    def visit(value: Any) -> object:
        if (fields := fields_of(value)) is not None:
            for name, old in list(fields.items()):
                if (new := visit(old)) is not old:
                    object.__setattr__(value, name, new)  # It may be frozen.
            return value
        if isinstance(value, dict):
            for key, old in value.items():
                if (new := visit(old)) is not old:
                    value[key] = new
            return value
        if not isinstance(value, list | tuple | set | frozenset):
            return change(value)
        items = [visit(item) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            value = getattr(value, "_make", type(value))(items)
        return change(value) if and_sets and isinstance(value, set | frozenset) else value

    return visit(value)


class _Rewinding:
    """An iterator that begins again when it has ended, so that it can be written twice."""

    def __init__(self, items: Iterator[object]) -> None:
        self._items = list(items)
        self._next = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> object:
        self._next = (self._next + 1) % (len(self._items) + 1)
        if not self._next:
            raise StopIteration
        return self._items[self._next - 1]


def repeatable(value: object) -> object:
    """Return the value with its iterators buffered, so that checking it doesn't exhaust them."""
    if isinstance(value, Iterator):
        return [repeatable(item) for item in value]
    return map_leaves(value, _kept)


def with_lists(value: object) -> object:
    """The value with a list for each iterator, which could be read only once."""
    return map_leaves(value, lambda x: with_lists([*x]) if isinstance(x, Iterator) else x)


def _kept(leaf: object) -> object:
    is_single_use = isinstance(leaf, Iterator) and not isinstance(leaf, _Rewinding)
    return _Rewinding(leaf) if isinstance(leaf, Iterator) and is_single_use else leaf
