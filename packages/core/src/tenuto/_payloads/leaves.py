"""Visiting the values inside a value."""

import dataclasses
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each leaf, in a stable order. Only what changes is written to."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        is_model = isinstance(value, BaseModel)
        names = (
            type(value).model_fields if is_model else [f.name for f in dataclasses.fields(value)]
        )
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
