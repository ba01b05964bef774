"""Values to JSON: what Pydantic writes, and a form or an error for what it can't."""

import dataclasses
import inspect
import json
from collections.abc import Collection, Mapping
from functools import singledispatch
from typing import Any

from pydantic import BaseModel, Json, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_json, to_jsonable_python
from temporalio.converter import AdvancedJSONEncoder

from tenuto._payloads.leaves import children, map_leaves

_MASKED_SECRET = b"**********"


class UnknownTypeError(TypeError):
    pass


def write_strict_json(value: object) -> bytes:
    """Write JSON with null for NaN and Infinity, which browsers and other parsers refuse."""
    data = write_json(value)
    is_strict = b"NaN" not in data and b"Infinity" not in data
    return data if is_strict else to_json(json.loads(data), inf_nan_mode="null")


def write_json(value: object, classes: Collection[type] | None = None) -> bytes:
    """Write a value as JSON. `classes` are those of its models and dataclasses, if known."""
    try:
        # Computed fields are for other readers, unless the model itself would take them in.
        round_trip = any(map(_reads_only_a_round_trip, classes or ()))
        by_alias = not (
            _has_one_way_alias(value) if classes is None else any(map(_is_one_way, classes))
        )
        data = to_json(
            value,
            fallback=plain_form,
            by_alias=by_alias,
            round_trip=round_trip,
            polymorphic_serialization=True,  # Keeps the fields that a subclass adds.
        )
    except ValueError:
        data = to_json(_piece_by_piece(value))
    if _MASKED_SECRET in data:
        map_leaves(value, _refuse_secret)
    return data


@singledispatch
def plain_form(value: object) -> object:
    """What travels in place of a value that Pydantic doesn't know.

    An extension adds its framework's types with `@plain_form.register(SomeType)`. Its function
    returns a plain value, or raises a TypeError that says what to pass instead.
    """
    if inspect.iscoroutine(value):
        raise TypeError(f"A coroutine can't travel in a payload. Await {value.__qualname__} first.")
    try:
        return AdvancedJSONEncoder().default(value)
    except TypeError:
        raise UnknownTypeError(
            f"A {type(value).__name__} can't travel in a payload. Pass a dataclass or a Pydantic "
            "model or, for a database row, its primary key."
        ) from None


def _reads_only_a_round_trip(model: type) -> bool:
    if not issubclass(model, BaseModel):
        return False
    takes_extras = model.model_config.get("extra") in ("allow", "forbid")
    marks = (mark for field in model.model_fields.values() for mark in field.metadata)
    has_json = any(mark is Json or type(mark) is Json for mark in marks)
    return has_json or (takes_extras and bool(model.model_computed_fields))


def _is_one_way(cls: type) -> bool:
    """Whether a field is written under a key that its class would not read."""
    for name, field in getattr(cls, "__pydantic_fields__", {}).items():
        read = getattr(field.validation_alias, "choices", [field.validation_alias])
        if field.serialization_alias not in (None, name, *read):
            return True
    return False


def _has_one_way_alias(value: object) -> bool:
    return _is_one_way(type(value)) or any(map(_has_one_way_alias, children(value)))


def _refuse_secret(leaf: object) -> object:
    if isinstance(leaf, SecretStr | SecretBytes | Secret):
        raise TypeError(
            f"A {type(leaf).__name__} would arrive as asterisks. Pass the secret's name and look "
            "it up in the activity, or pass get_secret_value() with encryption_keys set."
        )
    return leaf


def _piece_by_piece(value: Any) -> Any:
    """Narrow a failure down to its piece: bytes that aren't text, or something to refuse."""
    try:
        by_alias = not _has_one_way_alias(value)
        return to_jsonable_python(value, by_alias=by_alias, polymorphic_serialization=True)
    except ValueError:
        pass
    if isinstance(value, bytes | bytearray):
        return list(value)  # As the SDK's default converter writes them.
    if isinstance(value, RootModel):
        return _piece_by_piece(value.root)
    if isinstance(value, BaseModel):
        return _field_by_field(value)
    if dataclasses.is_dataclass(type(value)):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _piece_by_piece(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_piece_by_piece(item) for item in value]
    return _piece_by_piece(plain_form(value))


def _field_by_field(model: BaseModel) -> dict[str, object]:
    written: dict[str, object] = {}
    by_alias = not _has_one_way_alias(model)
    for name, value in model:
        try:
            written |= model.model_dump(
                mode="json", by_alias=by_alias, include={name}, polymorphic_serialization=True
            )
        except ValueError:
            field = type(model).model_fields.get(name) if by_alias else None
            written[(field and field.serialization_alias) or name] = _piece_by_piece(value)
    return written
