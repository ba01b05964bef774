"""JSON to the annotated type."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from temporalio.converter import JSONTypeConverter

from tenuto._base.generics import Hint
from tenuto._payloads.hints import Adapters

_EXTRAS = ("extra_forbidden", "unexpected_keyword_argument")
_RULES: tuple[str, ...] = ("greater_", "less_", "multiple_of", "finite_", "too_")
_RULES += ("value_error", "assertion_error")
_RULES += ("string_too_", "string_pattern", "bytes_too_", "decimal_max", "decimal_whole")
_RULES += ("date_past", "date_future", "datetime_past", "datetime_future", "predicate_")


def read_json(
    data: bytes,
    adapter: TypeAdapter[object],
    *,
    strict: bool | None = None,
    has_subclasses: bool = False,
) -> object:
    """Validate JSON. `has_subclasses` ignores extra fields, since a subclass loads as its base."""
    try:
        # A field that has only a validation alias is written by its name.
        return adapter.validate_json(data, strict=strict, by_alias=True, by_name=True)
    except ValidationError as error:
        if has_subclasses and any(each["type"] in _EXTRAS for each in error.errors()):
            return adapter.validate_json(data, extra="ignore", by_alias=True, by_name=True)
        if not any(map(_can_be_mended, error.errors())):
            raise
    return _mended(json.loads(data), adapter)


def _can_be_mended(problem: ErrorDetails) -> bool:
    """Whether the error is from JSON's own forms: bytes as a list of numbers, or a key as text."""
    is_key = problem["loc"][-1:] == ("[key]",) and problem["type"] in ("enum", "literal_error")
    return is_key or problem["type"] == "bytes_type"


def _mended(tree: object, adapter: TypeAdapter[object]) -> object:
    try:
        return adapter.validate_python(tree, strict=False, by_alias=True, by_name=True)
    except ValidationError as error:
        problems: Sequence[ErrorDetails] = list(filter(_can_be_mended, error.errors()))
    lists = {id(each["input"]) for each in problems if each["type"] == "bytes_type"}
    keys = {each["input"] for each in problems if each["type"] != "bytes_type"}
    places = {each["loc"][-3:-2] for each in problems if each["type"] != "bytes_type"}

    def convert(node: object, place: object) -> object:
        if isinstance(node, dict):
            has_keys = node.keys() <= keys or (place,) in places
            return {
                _parsed(key) if has_keys and key in keys else key: convert(item, key)
                for key, item in node.items()
            }
        if not isinstance(node, list):
            return node
        if id(node) in lists and all(item in range(256) for item in node):
            return bytes(node)
        return [convert(item, index) for index, item in enumerate(node)]

    return adapter.validate_python(convert(tree, None), strict=False, by_alias=True, by_name=True)


def _parsed(key: str) -> object:
    with suppress(ValueError, TypeError):
        hash(value := json.loads(key))
        return value
    return key


class PartByPart(JSONTypeConverter):
    """Reads a type that Pydantic can't read whole: the SDK walks it, and Pydantic its parts."""

    def __init__(self, adapters: Adapters) -> None:
        self._adapters = adapters

    def to_typed_value(self, hint: Hint, value: Any) -> object:
        if adapter := self._adapters[hint]:
            try:
                return read_json(json.dumps(value).encode(), adapter)
            except ValidationError:  # A dict's key arrives as text.
                return read_json(json.dumps(_parsed(value)).encode(), adapter)
        if isinstance(hint, type) and issubclass(hint, str | int | float):
            return hint(value)
        return JSONTypeConverter.Unhandled


def breaks_a_rule(error: ValidationError) -> bool:
    """Whether a value is of the right type, and a constraint or a validator refuses it."""
    return any(problem["type"].startswith(_RULES) for problem in error.errors())


def describe(error: Exception) -> str:
    """One line on why a value doesn't fit, without the value."""
    cause = error if isinstance(error, ValidationError) else error.__cause__ or error
    if not isinstance(cause, ValidationError):
        return str(cause)
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in cause.errors()[:3]
    )
