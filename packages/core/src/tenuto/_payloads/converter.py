"""The SDK's Pydantic converter, with its gaps closed."""

import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, ClassVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter, PydanticPayloadConverter
from temporalio.converter import (
    CompositePayloadConverter,
    DefaultPayloadConverter,
    EncodingPayloadConverter,
    value_to_type,
)

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Hint
from tenuto._payloads import shapes, subclasses
from tenuto._payloads.hints import Adapters, holds_iterable, holds_set
from tenuto._payloads.leaves import repeatable, with_lists
from tenuto._payloads.reading import PartByPart, breaks_a_rule, read_json
from tenuto._payloads.stable_sets import with_stable_sets
from tenuto._payloads.standard_types import NOTES_OF_SCALARS, note_types, notes_a_set, restore_types
from tenuto._payloads.writing import UnknownTypeError, write_json
from tenuto._payloads.zones import note_zones, restore_zones

JSON = "json/plain"
ENCRYPTED = "binary/tenuto-aes256gcm-v1"
KEY_ID = "encryption-key-id"
_PLAIN = (int, str, bool)

is_new_input: ContextVar[Callable[[], bool]] = ContextVar("tenuto_is_new_input", default=bool)
"""Says whether input is new, and so must meet its type's constraints. Accepted input need not."""
reading_run: ContextVar[Callable[[], bool] | None] = ContextVar("tenuto_reading_run", default=None)
"""Says whether the running workflow gets stable sets and lists. An older history doesn't."""


class JsonConverter(PydanticJSONPlainPayloadConverter):
    def __init__(self, other: EncodingPayloadConverter | None = None) -> None:
        """`other` is a plugin's JSON converter, for the types that only it knows."""
        # Skip the base's __init__: a converter is made for each run, and its caches would be too.
        self.adapters = Adapters()
        self._other = other

    def to_payload(self, value: object) -> Payload:
        if (notes := NOTES_OF_SCALARS.get(type(value))) is not None:  # Maps write thousands.
            data = b"%d" % value if type(value) is int else write_json(value, ())
            return Payload(metadata={"encoding": JSON.encode(), **notes}, data=data)
        survey = shapes.Survey(value)
        if survey.has_iterator:
            value = repeatable(value)
            survey = shapes.Survey(value)
        try:
            data = write_json(value, survey.classes)
        except UnknownTypeError:
            if self._other and (theirs := self._other.to_payload(value)):
                return theirs
            raise
        payload = Payload(metadata={"encoding": JSON.encode()}, data=data)
        if survey.shape:
            shape = json.dumps(survey.shape, separators=(",", ":"))
            payload.metadata[shapes.METADATA_KEY] = shape.encode()
        subclasses.note_bases(survey.classes, payload)
        note_types(value, payload)
        note_zones(value, payload)
        return payload

    def from_payload(self, payload: Payload, type_hint: Hint = None) -> object:
        if type_hint in _PLAIN and len(payload.metadata) == 1:  # Maps read thousands.
            with suppress(ValueError):
                if type(value := from_json(payload.data)) is type_hint:
                    return value
        value, is_stable = self._as_its_type(payload, type_hint), reading_run.get()
        if is_stable and (notes_a_set(payload) or self.adapters.derived(holds_set, type_hint)):
            return with_stable_sets(value, is_stable)
        return value

    def _as_its_type(self, payload: Payload, type_hint: Hint) -> object:
        if type_hint is None or type_hint is Any:
            plain = restore_types(json.loads(payload.data), payload, Any, self.adapters)
            return restore_zones(plain, payload)
        adapter = self.adapters[type_hint]
        if adapter is None:
            return self._read_without_pydantic(payload, type_hint)
        try:
            return self.read(payload, type_hint, adapter)
        except ValidationError as error:
            # A dataclass that was made with such a value arrives with it.
            is_raw = shapes.METADATA_KEY not in payload.metadata
            # What the SDK's default converter accepted is in histories, and must still replay.
            with suppress(Exception):
                lax = value_to_type(type_hint, json.loads(payload.data))
                if not (is_raw and breaks_a_rule(error) and is_new_input.get()()):
                    return lax
            raise

    def read(self, payload: Payload, hint: Hint, adapter: TypeAdapter[object]) -> object:
        has_subclasses = subclasses.METADATA_KEY in payload.metadata
        value = read_json(payload.data, adapter, has_subclasses=has_subclasses)
        return self._restored(value, payload, hint)

    def _restored(self, value: object, payload: Payload, hint: Hint) -> object:
        is_stable = reading_run.get()
        if self.adapters.derived(holds_iterable, hint) and (not is_stable or is_stable()):
            value = with_lists(value)
        if shape := payload.metadata.get(shapes.METADATA_KEY):
            value = shapes.Restoration(payload, hint, self.adapters).of(value, json.loads(shape))
        return restore_zones(restore_types(value, payload, hint, self.adapters), payload)

    def _read_without_pydantic(self, payload: Payload, hint: Hint) -> object:
        if self._other:
            with suppress(Exception):
                return self._other.from_payload(payload, hint)
        if shapes.METADATA_KEY not in payload.metadata:
            with suppress(Exception):  # The SDK's default reading, so that histories replay.
                return value_to_type(hint, json.loads(payload.data))
        value = value_to_type(hint, json.loads(payload.data), [PartByPart(self.adapters)])
        return self._restored(value, payload, hint)


class StillEncrypted(EncodingPayloadConverter):
    """Raises the missing-key error for a payload that no codec has decrypted."""

    @property
    def encoding(self) -> str:
        return ENCRYPTED

    def to_payload(self, value: object) -> None:
        return None

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> object:
        raise missing_key(payload)


def missing_key(payload: Payload) -> ConfigurationError:
    key_id = payload.metadata[KEY_ID].decode(errors="replace")
    return ConfigurationError(
        f"A payload is encrypted with the key {key_id!r}, which is not among the encryption_keys."
    )


class Converter(PydanticPayloadConverter):
    """Tenuto's payload converter. Its base class tells plugins that it reads Pydantic's types."""

    of_a_plugin: ClassVar[type[CompositePayloadConverter] | None] = None

    def __init__(self) -> None:
        theirs = self.of_a_plugin().converters if self.of_a_plugin else {}
        given = theirs.values() or DefaultPayloadConverter.default_encoding_payload_converters
        own = JsonConverter(theirs.get(JSON.encode()))
        others = [converter for converter in given if converter.encoding != JSON]
        CompositePayloadConverter.__init__(self, *others, own, StillEncrypted())
