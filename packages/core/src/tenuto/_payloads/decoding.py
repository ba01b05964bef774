"""Decrypting payloads and headers without reading their values."""

from collections.abc import Iterable, Mapping, Sequence

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import HeaderCodecBehavior, RawValue


async def read_headers(
    sdk: Client, headers: Mapping[str, Payload], wanted: Iterable[str]
) -> dict[str, Payload]:
    """Decrypt the wanted headers that are there."""
    names = [name for name in wanted if name in headers]
    values = [headers[name] for name in names]
    if values and sdk.config()["header_codec_behavior"] != HeaderCodecBehavior.NO_CODEC:
        values = await decoded(sdk, values)
    return dict(zip(names, values, strict=True))


async def encrypted_header(sdk: Client, header: Payload) -> Payload:
    if sdk.config()["header_codec_behavior"] == HeaderCodecBehavior.NO_CODEC:
        return header
    return (await sdk.data_converter.encode([RawValue(header)]))[0]


async def decoded(sdk: Client, payloads: Sequence[Payload]) -> list[Payload]:
    values = await sdk.data_converter.decode(payloads, [RawValue] * len(payloads))
    return [each.payload for each in values]
