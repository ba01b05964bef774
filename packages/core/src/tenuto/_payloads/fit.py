"""Whether a value would arrive as it was sent, as the type that its receiver asks for."""

import itertools
from datetime import date
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import DataConverter, PayloadConverter

from tenuto._base.generics import Hint
from tenuto._payloads.converter import JSON, Converter, JsonConverter
from tenuto._payloads.differences import differences
from tenuto._payloads.hints import Adapters, allows_extra_keys
from tenuto._payloads.leaves import children
from tenuto._payloads.reading import describe, read_json

_json = JsonConverter()
_SCALARS = (bool, int, float, str, UUID, date, NoneType)
_MOST_NAMED = 3


class TypedByHand(dict[str, object]):
    """A JSON object that a person typed, in which an unknown key is an error."""


class Change(str):
    """A description of how a value would load as something other than what was sent."""

    def refusing(self, what: str) -> TypeError:
        return TypeError(
            f"{what} won't arrive as it was sent: {self}. Change the value, or annotate it with a "
            "type that holds it."
        )


def surely_arrives(value: object, hint: Hint) -> bool:
    kind = type(value)
    is_scalar = kind in _SCALARS or (kind is Decimal and Decimal.is_finite(value))  # type: ignore[arg-type]
    return kind is RawValue or (is_scalar and (hint is kind or hint is Any))


def why_unreadable(value: object, hint: Hint) -> str | None:
    """In a workflow: why an activity could not read the value, or would get another."""
    converter = workflow.payload_converter()
    return _why_unreadable(value, converter.to_payloads([value])[0], hint, converter)


def change_on_the_way(
    value: object,
    hint: Hint,
    converter: PayloadConverter,
    payload: Payload | None = None,
    *,
    is_for_the_plain_sdk: bool,
) -> Change | None:
    """How a value would change in transit. None if it is unreadable: the receiver reports that.

    Code for the plain SDK counts on getting a dict for an object where there is no annotation.
    """
    if surely_arrives(value, hint := Any if hint is None else hint):
        return None
    payload = payload or converter.to_payloads([value])[0]
    try:
        [arrived] = converter.from_payloads([payload], [hint])
    except Exception:
        return None
    return _change(value, arrived, hint, allows_json=is_for_the_plain_sdk)


def why_not(value: object, hint: Hint, *, data_converter: DataConverter) -> str | None:
    """Why a value doesn't fit. What would load only by a lax conversion doesn't fit either."""
    converter = data_converter.payload_converter
    payload, adapter = converter.to_payloads([value])[0], _json.adapters[hint]
    if adapter is None or hint is Any or data_converter.payload_converter_class is not Converter:
        return _why_unreadable(value, payload, hint, converter)
    try:
        if payload.metadata["encoding"] != JSON.encode():
            # None and bytes are handed over as they are, whatever the hint.
            adapter.validate_python(value, strict=True)
            return None
        arrived = _json.read(payload, hint, adapter)
        if _is_equal(value, arrived):
            return None
        if not _takes(hint, value):
            # The value loads as another type. "7" is no int, though a dict may be a dataclass.
            read_json(payload.data, adapter, strict=True)
        is_by_hand = any(isinstance(each, TypedByHand) for each in (value, *children(value)))
        if is_by_hand and not allows_extra_keys(hint):
            adapter.validate_json(payload.data, extra="forbid", by_alias=True, by_name=True)
    except Exception as error:
        return describe(error)
    return _change(value, arrived, hint)


def _why_unreadable(
    value: object, payload: Payload, hint: Hint, converter: PayloadConverter
) -> str | None:
    try:
        [arrived] = converter.from_payloads([payload], [hint])
    except Exception as error:
        return None if hint is Any else describe(error)
    return _change(value, arrived, hint)


def _is_equal(sent: object, arrived: object) -> bool:
    try:
        return bool(sent == arrived)
    except Exception:  # Comparing arrays raises, for example. Assume that they are equal.
        return True


def _change(
    sent: object, arrived: object, hint: Hint, *, allows_json: bool = False
) -> Change | None:
    if isinstance(arrived, RawValue) or _is_equal(sent, arrived):
        return None
    converts = hint is not Any and not _takes(hint, sent)
    found = differences(sent, arrived, "the value", converts=converts, allows_json=allows_json)
    try:
        return Change("; ".join(itertools.islice(found, _MOST_NAMED))) or None
    except Exception:  # A comparison of the app's own has raised.
        return None


def _takes(hint: Hint, value: object) -> bool:
    """Whether the value is of that type as it stands."""
    try:
        if adapter := Adapters()[hint]:
            adapter.validate_python(value, strict=True)
    except Exception:  # A validator of the app's own may raise anything.
        return False
    return True
