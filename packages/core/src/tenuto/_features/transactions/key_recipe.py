"""The recipe of idempotency keys. Gateways and stored results hold them, so it can never change."""

import hashlib
import json
import uuid


def key_of(namespace: str, run_id: str | None, *parts: str | None) -> str:
    digest = hashlib.sha256(json.dumps([namespace, run_id, *parts]).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))
