"""Checking, before a call is sent, that its arguments will arrive."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.converter import DataConverter

from tenuto._definitions.signatures import Signature
from tenuto._payloads.converter import JSON, Converter
from tenuto._payloads.hints import Adapters, allows_extra_keys
from tenuto._payloads.leaves import children
from tenuto._payloads.reading import describe, read_json

_adapters = Adapters()
_SCALARS = (bool, int, float, str)


class TypedByHand(dict[str, Any]):
    """A JSON object from a person. A key that its type doesn't have is a slip."""


def check_arguments(signature: Signature, args: Sequence[Any], converter: DataConverter) -> None:
    """Raise TypeError for the wrong number or type of arguments."""
    signature.positions(args, {})
    if error := first_misfit(signature, args, lambda value, hint: why_not(value, hint, converter)):
        raise error


def first_misfit(
    signature: Signature, args: Sequence[Any], why: Callable[[Any, Any], str | None]
) -> TypeError | None:
    for index, (value, hint) in enumerate(zip(args, signature.hints(len(args)), strict=True)):
        if hint is Any or isinstance(value, RawValue) or (hint in _SCALARS and type(value) is hint):
            continue
        if reason := why(value, hint):
            expected = inspect.formatannotation(hint)
            found = "an object" if isinstance(value, TypedByHand) else type(value).__name__
            return TypeError(
                f"{signature}: argument {index + 1} must be {expected}, and is {found} ({reason})"
            )
    return None


def why_unreadable(value: Any, hint: Any) -> str | None:
    """In a workflow: why an activity could not read this argument."""
    converter = workflow.payload_converter()
    payload = converter.to_payload(value)
    try:
        converter.from_payload(payload, hint)
    except Exception as error:
        return describe(error)
    return None


def why_not(value: Any, hint: Any, converter: DataConverter) -> str | None:
    payload = converter.payload_converter.to_payload(value)
    adapter = _adapters[hint]
    try:
        if adapter is None or converter.payload_converter_class is not Converter:
            converter.payload_converter.from_payload(payload, hint)
        elif payload.metadata["encoding"] != JSON.encode():
            # None and bytes are handed over as they are, whatever the hint.
            adapter.validate_python(value, strict=True)
        elif read_json(payload.data, adapter) != value:
            # It loads, but as something else. "7" is no int, though a dict may be a dataclass.
            try:
                adapter.validate_python(value, strict=True)
            except ValidationError:
                adapter.validate_json(payload.data, strict=True, by_alias=True, by_name=True)
            is_by_hand = any(isinstance(each, TypedByHand) for each in (value, *children(value)))
            if is_by_hand and not allows_extra_keys(hint):
                adapter.validate_json(payload.data, extra="forbid", by_alias=True, by_name=True)
    except Exception as error:
        return describe(error)
    return None
