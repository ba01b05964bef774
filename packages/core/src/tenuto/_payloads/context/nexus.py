"""The context as a Nexus header, which is text and passes through no codec."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter

from tenuto._payloads.context.values import HEADER, from_headers, with_context


class NexusContext:
    def __init__(self, converter: DataConverter, *, is_encrypted: bool) -> None:
        self._cipher: Any = converter.payload_codec if is_encrypted else None

    def add_to(self, headers: Mapping[str, str], values: Mapping[str, object]) -> dict[str, str]:
        if not values:
            return dict(headers)
        payload = with_context({}, values)[HEADER]
        payload = self._cipher.encrypt(payload) if self._cipher else payload
        return {**headers, HEADER: b64encode(payload.SerializeToString()).decode()}

    def read(self, headers: Mapping[str, str]) -> dict[str, object]:
        if HEADER not in headers:
            return {}
        payload = Payload.FromString(b64decode(headers[HEADER]))
        payload = self._cipher.decrypt(payload) if self._cipher else payload
        return dict(from_headers({HEADER: payload}))
