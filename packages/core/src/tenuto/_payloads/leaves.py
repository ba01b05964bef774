"""Visiting the values inside a value."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel


def children(value: object) -> Iterable[object]:
    if (names := _field_names(value)) is not None:
        return [getattr(value, name, None) for name in names]
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple | set | frozenset) else ()


def map_leaves(value: object, change: Callable[[object], object]) -> object:
    """Apply `change` to each leaf, in a stable order. Only what changes is written to."""
    if (names := _field_names(value)) is not None:
        for name in names:
            old = getattr(value, name, None)
            if (new := map_leaves(old, change)) is not old:
                object.__setattr__(value, name, new)  # It may be frozen.
        return value
    if isinstance(value, dict):
        for key, old in value.items():
            if (new := map_leaves(old, change)) is not old:
                value[key] = new
        return value
    if isinstance(value, list | tuple | set | frozenset):
        items = [map_leaves(item, change) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    return change(value)


def _field_names(value: Any) -> Iterable[str] | None:
    if isinstance(value, BaseModel):
        return type(value).model_fields
    if dataclasses.is_dataclass(type(value)):
        return [field.name for field in dataclasses.fields(value)]
    return None
