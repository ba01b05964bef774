"""The outbox's options: for a signal that may come twice or early, and for a batched job."""

import hashlib
import json
import uuid
from datetime import timedelta
from typing import NamedTuple, Self

from tenuto._base.durations import Duration, as_timedelta
from tenuto._client.options import RpcOptions
from tenuto._definitions.batching import Batching


class SignalOptions(RpcOptions, total=False):
    dedupe_key: str | int | uuid.UUID | None
    wait_for_start: Duration | None


class KeyReusedError(Exception):
    """A key has come again, with another fingerprint."""


class Terms(NamedTuple):
    dedupe_key: str | None = None
    wait_for_start: timedelta | None = None
    fingerprint: str = ""
    """What a repeat of the key must have too."""
    batching: Batching | None = None

    @classmethod
    def taken_from(cls, options: dict[str, object]) -> Self:
        key, wait = options.pop("dedupe_key", None), options.pop("wait_for_start", None)
        if key is not None and (key == "" or type(key) is bool or not isinstance(key, _KEYS)):
            raise TypeError(f"dedupe_key must be text such as the event's id, not {key!r}.")
        return cls(
            None if key is None else str(key),
            None if wait is None else as_timedelta(wait, "wait_for_start"),
        )

    def stored_key(self, namespace: str, workflow_id: str) -> str:
        # Tables hold these, so the recipe can never change.
        parts = json.dumps(["tenuto-dedupe-v1", namespace, workflow_id, self.dedupe_key])
        return str(uuid.UUID(bytes=hashlib.sha256(parts.encode()).digest()[:16]))


_KEYS = (str, int, uuid.UUID)
