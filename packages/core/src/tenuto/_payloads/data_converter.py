"""The data converter that an app's settings ask for, whatever its plugins would set."""

import dataclasses
from collections.abc import Callable

from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
    PayloadConverter,
)
from temporalio.plugin import SimplePlugin

from tenuto._base.settings.model import Settings
from tenuto._payloads.converter import Converter
from tenuto._payloads.storage import Files, external_storage

_ENCODED = "Encoded failure"


class EncodedFailures(DefaultFailureConverterWithEncodedAttributes):
    """Moves messages and stack traces into payloads, where the codec reaches them."""

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        super().to_failure(exception, payload_converter, failure)
        # The SDK copies the causes of an error that was read from a failure, such as a map item's.
        while failure.HasField("cause"):
            failure = failure.cause
            if failure.message != _ENCODED:
                words = {"message": failure.message, "stack_trace": failure.stack_trace}
                failure.encoded_attributes.CopyFrom(payload_converter.to_payloads([words])[0])
                failure.message, failure.stack_trace = _ENCODED, ""


def build_converter(settings: Settings, find_files: Callable[[str], Files | None]) -> DataConverter:
    converter = settings.data_converter or DataConverter(payload_converter_class=Converter)
    if settings.payload_storage:
        storage = external_storage(settings.payload_storage, find_files)
        converter = dataclasses.replace(converter, external_storage=storage)
    return _encrypting(converter, settings)


def last_plugins(settings: Settings, own: DataConverter) -> list[SimplePlugin]:
    """A plugin that runs after the app's, and restores what they have removed from `own`."""

    def mend(theirs: DataConverter | None) -> DataConverter:
        mended = theirs or own
        kind = mended.payload_converter_class
        is_replaced = own.payload_converter_class is Converter and not issubclass(kind, Converter)
        if is_replaced and issubclass(kind, CompositePayloadConverter):
            both = type(Converter.__name__, (Converter,), {"of_a_plugin": kind})
            mended = dataclasses.replace(mended, payload_converter_class=both)
        if mended.payload_codec is None:
            mended = dataclasses.replace(mended, payload_codec=own.payload_codec)
        if mended.external_storage is None:
            mended = dataclasses.replace(mended, external_storage=own.external_storage)
        return _encrypting(mended, settings)

    return [SimplePlugin("tenuto", data_converter=mend)] if settings.plugins else []


def _encrypting(converter: DataConverter, settings: Settings) -> DataConverter:
    if not settings.encryption_keys:
        return converter

    from tenuto._payloads.encryption import EncryptionCodec

    codec: PayloadCodec | None = converter.payload_codec
    if not isinstance(codec, EncryptionCodec):
        codec = EncryptionCodec(settings.encryption_keys, settings.encryption_key_id, codec)
    failures = converter.failure_converter_class
    if failures in (DefaultFailureConverter, DefaultFailureConverterWithEncodedAttributes):
        failures = EncodedFailures
    return dataclasses.replace(converter, payload_codec=codec, failure_converter_class=failures)
