"""Values to JSON: what Pydantic writes, and a form or an error for what it can't."""

import dataclasses
from collections.abc import Mapping
from functools import singledispatch
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_json, to_jsonable_python
from temporalio.converter import AdvancedJSONEncoder

from tenuto._payloads.leaves import map_leaves

_MASKED_SECRET = b"**********"


def write_json(value: Any) -> bytes:
    try:
        data = to_json(value, fallback=to_plain)
    except ValueError:
        data = to_json(_piece_by_piece(value))
    if _MASKED_SECRET in data:
        map_leaves(value, _refuse_secret)
    return data


@singledispatch
def to_plain(value: object) -> Any:
    """The stand-in for a value that Pydantic doesn't know. Extensions register their types."""
    try:
        return AdvancedJSONEncoder().default(value)
    except TypeError:
        raise TypeError(
            f"A {type(value).__name__} can't travel in a payload. Pass a dataclass or a Pydantic "
            "model or, for a database row, its primary key."
        ) from None


def _refuse_secret(leaf: Any) -> Any:
    if isinstance(leaf, SecretStr | SecretBytes | Secret):
        raise TypeError(
            f"A {type(leaf).__name__} would arrive as asterisks. Pass the secret's name and look "
            "it up in the activity, or pass get_secret_value() with encryption_keys set."
        )
    return leaf


def _piece_by_piece(value: Any) -> Any:
    """Narrow a failure down to its piece: bytes that aren't text, or something to refuse."""
    try:
        return to_jsonable_python(value)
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
    return _piece_by_piece(to_plain(value))


def _field_by_field(model: BaseModel) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for name, value in model:
        try:
            written |= model.model_dump(mode="json", by_alias=True, include={name})
        except ValueError:
            field = type(model).model_fields.get(name)
            written[(field and field.serialization_alias) or name] = _piece_by_piece(value)
    return written
