"""AES-256-GCM for every payload. docs/encryption.md states the format."""

import os
from collections.abc import Mapping, Sequence

from tenuto._base.extras import require

require("cryptography", extra="encryption")

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from tenuto._base.errors import ConfigurationError
from tenuto._payloads.converter import ENCRYPTED, KEY_ID, missing_key

_NONCE_BYTES = 12


class EncryptionCodec(PayloadCodec):
    """Encrypts payloads, after the app's own codec, such as compression, has run."""

    def __init__(
        self, keys: Mapping[str, bytes], key_id: str | None, inner: PayloadCodec | None
    ) -> None:
        self._ciphers = {name.encode(): AESGCM(key) for name, key in keys.items()}
        self._key_id = (key_id or next(iter(keys))).encode()
        self.inner = inner

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        if self.inner:
            payloads = await self.inner.encode(payloads)
        return [self.encrypt(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        decrypted = [self.decrypt(payload) for payload in payloads]
        return await self.inner.decode(decrypted) if self.inner else decrypted

    def encrypt(self, payload: Payload) -> Payload:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = self._ciphers[self._key_id].encrypt(
            nonce, payload.SerializeToString(), _associated_data(self._key_id)
        )
        metadata = {"encoding": ENCRYPTED.encode(), KEY_ID: self._key_id}
        return Payload(metadata=metadata, data=nonce + sealed)

    def decrypt(self, payload: Payload) -> Payload:
        if payload.metadata.get("encoding") != ENCRYPTED.encode():
            return payload  # Written before encryption was turned on.
        key_id = payload.metadata.get(KEY_ID, b"")
        if key_id not in self._ciphers:
            raise missing_key(payload)
        nonce, sealed = payload.data[:_NONCE_BYTES], payload.data[_NONCE_BYTES:]
        try:
            plain = self._ciphers[key_id].decrypt(nonce, sealed, _associated_data(key_id))
        except (InvalidTag, ValueError):
            raise ConfigurationError(
                f"The key {key_id.decode()!r} in encryption_keys does not open a payload that "
                "names it. It is not the key that wrote the payload, or the payload is damaged."
            ) from None
        return Payload.FromString(plain)


def _associated_data(key_id: bytes) -> bytes:
    return ENCRYPTED.encode() + b":" + key_id
