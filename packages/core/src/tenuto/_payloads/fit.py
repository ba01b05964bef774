"""Whether a value would arrive as it was sent, as the type that its receiver asks for."""

import functools
import itertools
import logging
from typing import Any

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

logger = logging.getLogger("tenuto.payloads")

_json = JsonConverter()
_SCALARS = (bool, int, float, str)
_MOST_NAMED = 3


class TypedByHand(dict[str, object]):
    """A JSON object from a person. A key that its type doesn't have is a slip."""


def surely_arrives(value: object, hint: Hint) -> bool:
    kind = type(value)
    return kind is RawValue or (kind in _SCALARS and (hint is kind or hint is Any))


def why_unreadable(value: object, hint: Hint, what: str) -> str | None:
    """In a workflow: why an activity could not read it. A change on the way is logged."""
    converter = workflow.payload_converter()
    return _why_unreadable(value, converter.to_payloads([value])[0], hint, converter, what)


def warn_unless_it_arrives(
    value: object,
    hint: Hint,
    converter: PayloadConverter,
    what: str,
    payload: Payload | None = None,
) -> None:
    """For what has always been sent all the same, since its receiver may ask for another type."""
    if hint is None or surely_arrives(value, hint):
        return
    payload = payload or converter.to_payloads([value])[0]
    if reason := _why_unreadable(value, payload, hint, converter, what):
        warn_of_change(what, f"its type can't hold it ({reason})")
    elif value is None and not _takes(hint, value):
        warn_of_change(what, "it is None, which its type doesn't allow")


def why_not(value: object, hint: Hint, what: str, *, data_converter: DataConverter) -> str | None:
    """As `why_unreadable`, but what would load only by a lax conversion doesn't fit either."""
    converter = data_converter.payload_converter
    payload, adapter = converter.to_payloads([value])[0], _json.adapters[hint]
    if adapter is None or hint is Any or data_converter.payload_converter_class is not Converter:
        return _why_unreadable(value, payload, hint, converter, what)
    try:
        if payload.metadata["encoding"] != JSON.encode():
            # None and bytes are handed over as they are, whatever the hint.
            adapter.validate_python(value, strict=True)
            return None
        arrived = _json.read(payload, hint, adapter)
        if _is_equal(value, arrived):
            return None
        if not _takes(hint, value):
            # It loads, but as something else. "7" is no int, though a dict may be a dataclass.
            read_json(payload.data, adapter, strict=True)
        is_by_hand = any(isinstance(each, TypedByHand) for each in (value, *children(value)))
        if is_by_hand and not allows_extra_keys(hint):
            adapter.validate_json(payload.data, extra="forbid", by_alias=True, by_name=True)
    except Exception as error:
        return describe(error)
    _warn_of_differences(value, arrived, hint, what)
    return None


def _why_unreadable(
    value: object, payload: Payload, hint: Hint, converter: PayloadConverter, what: str
) -> str | None:
    try:
        [arrived] = converter.from_payloads([payload], [hint])
    except Exception as error:
        return None if hint is Any else describe(error)
    if not (isinstance(arrived, RawValue) or _is_equal(value, arrived)):
        _warn_of_differences(value, arrived, hint, what)
    return None


def _is_equal(sent: object, arrived: object) -> bool:
    try:
        return bool(sent == arrived)
    except Exception:  # As an array's comparison does. There is no more to be learned.
        return True


def _warn_of_differences(sent: object, arrived: object, hint: Hint, what: str) -> None:
    converts = hint is not Any and not _takes(hint, sent)
    found = differences(sent, arrived, "the value", converts=converts)
    try:
        first = list(itertools.islice(found, _MOST_NAMED))
    except Exception:  # A comparison of the app's own has raised.
        return
    if first:
        warn_of_change(what, "; ".join(first))


def _takes(hint: Hint, value: object) -> bool:
    """Whether the value is of that type as it stands."""
    try:
        if adapter := Adapters()[hint]:
            adapter.validate_python(value, strict=True)
    except Exception:  # A validator of the app's own may raise anything.
        return False
    return True


@functools.lru_cache(maxsize=4096)
def warn_of_change(what: str, how: str) -> None:
    """Once for each place and change."""
    with workflow.unsafe.sandbox_unrestricted(), workflow.unsafe.imports_passed_through():
        logger.warning(
            "%s won't arrive as it was sent: %s. Change the value, or its receiver's type.",
            what,
            how,
        )
