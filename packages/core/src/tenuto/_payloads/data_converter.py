"""The data converter that an app's settings ask for."""

import dataclasses

from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
)

from tenuto._payloads.converter import Converter
from tenuto._settings.model import Settings


def build_converter(settings: Settings) -> DataConverter:
    converter = settings.data_converter or DataConverter(payload_converter_class=Converter)
    if not settings.encryption_keys:
        return converter

    from tenuto._payloads.encryption import EncryptionCodec

    codec = EncryptionCodec(
        settings.encryption_keys, settings.encryption_key_id, converter.payload_codec
    )
    failures = converter.failure_converter_class
    if failures is DefaultFailureConverter:
        # This moves messages and stack traces into a payload, where the codec reaches them.
        failures = DefaultFailureConverterWithEncodedAttributes
    return dataclasses.replace(converter, payload_codec=codec, failure_converter_class=failures)
