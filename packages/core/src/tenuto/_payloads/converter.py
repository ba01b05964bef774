"""The SDK's Pydantic converter, with its gaps closed."""

import json
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import PydanticJSONPlainPayloadConverter
from temporalio.converter import (
    CompositePayloadConverter,
    DefaultPayloadConverter,
    EncodingPayloadConverter,
    value_to_type,
)

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Hint
from tenuto._payloads.hints import Adapters
from tenuto._payloads.reading import read_json
from tenuto._payloads.writing import write_json
from tenuto._payloads.zones import note_zones, restore_zones

JSON = "json/plain"
ENCRYPTED = "binary/tenuto-aes256gcm-v1"
KEY_ID = "encryption-key-id"


class JsonConverter(PydanticJSONPlainPayloadConverter):
    def __init__(self) -> None:
        # Not the base's set-up: a converter is made for each run, and its caches would be too.
        self._adapters = Adapters()

    def to_payload(self, value: object) -> Payload:
        payload = Payload(metadata={"encoding": JSON.encode()}, data=write_json(value))
        note_zones(value, payload)
        return payload

    def from_payload(self, payload: Payload, type_hint: Hint = None) -> object:
        if type_hint is None or type_hint is Any:
            return json.loads(payload.data)
        adapter = self._adapters[type_hint]
        if adapter is None:
            return value_to_type(type_hint, json.loads(payload.data))
        try:
            return restore_zones(read_json(payload.data, adapter), payload)
        except ValidationError:
            # What the SDK's default converter accepted is in histories, and must still replay.
            with suppress(Exception):
                return value_to_type(type_hint, json.loads(payload.data))
            raise


class StillEncrypted(EncodingPayloadConverter):
    """Reached only when no codec decrypted the payload."""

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


class Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        defaults = DefaultPayloadConverter.default_encoding_payload_converters
        others = [converter for converter in defaults if converter.encoding != JSON]
        super().__init__(*others, JsonConverter(), StillEncrypted())
