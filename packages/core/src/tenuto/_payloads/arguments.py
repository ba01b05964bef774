"""Checking, before a call is sent, that its arguments will arrive."""

import inspect
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio.common import RawValue
from temporalio.converter import DataConverter

from tenuto._definitions.signatures import Signature
from tenuto._payloads.converter import JSON, Converter
from tenuto._payloads.hints import Adapters
from tenuto._payloads.reading import describe, read_json

_adapters = Adapters()


def check_arguments(signature: Signature, args: Sequence[Any], converter: DataConverter) -> None:
    """Raise TypeError for the wrong number or type of arguments."""
    signature.positions(args, {})
    for index, (value, hint) in enumerate(zip(args, signature.hints(len(args)), strict=True)):
        if hint is Any or isinstance(value, RawValue):
            continue
        if reason := why_not(value, hint, converter):
            expected = inspect.formatannotation(hint)
            raise TypeError(
                f"{signature}: argument {index + 1} must be {expected}, "
                f"and is {type(value).__name__} ({reason})"
            )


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
    except Exception as error:
        return describe(error)
    return None
