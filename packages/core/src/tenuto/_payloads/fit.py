"""Whether a value would arrive as the type that its receiver asks for."""

from pydantic import ValidationError
from temporalio import workflow
from temporalio.converter import DataConverter

from tenuto._base.generics import Hint
from tenuto._payloads.converter import JSON, Converter
from tenuto._payloads.hints import Adapters, allows_extra_keys
from tenuto._payloads.leaves import children
from tenuto._payloads.reading import describe, read_json

_adapters = Adapters()


class TypedByHand(dict[str, object]):
    """A JSON object from a person. A key that its type doesn't have is a slip."""


def why_unreadable(value: object, hint: Hint) -> str | None:
    """In a workflow: why an activity could not read this argument."""
    converter = workflow.payload_converter()
    payload = converter.to_payload(value)
    try:
        converter.from_payload(payload, hint)
    except Exception as error:
        return describe(error)
    return None


def why_not(value: object, hint: Hint, converter: DataConverter) -> str | None:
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
