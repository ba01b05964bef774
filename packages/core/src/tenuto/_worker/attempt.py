"""The state of one attempt, shared by the layers around it."""

import hashlib
import json
import uuid
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from temporalio import activity
from temporalio.api.common.v1 import Payload

from tenuto._errors import PayloadTooLargeError, TenutoError
from tenuto._injection.dependencies import Dependency
from tenuto._injection.lifetime import Lifetime


@dataclass
class Attempt:
    size_limit: int | None
    """None if a codec or external storage may yet shrink the result."""
    lifetime: Lifetime = field(default_factory=Lifetime)
    injected: dict[Dependency, Any] = field(default_factory=dict)
    result: Any = None
    payload: Payload | None = None

    def keep(self, result: Any) -> Any:
        """Encode the result while the scope is open, so that a bad one rolls the attempt back."""
        payload = activity.payload_converter().to_payload(result)
        if self.size_limit and (size := payload.ByteSize()) > self.size_limit:
            name = activity.info().activity_type
            raise PayloadTooLargeError(f"The result of {name}", size, self.size_limit)
        self.result, self.payload = result, payload
        return result


current_attempt: ContextVar[Attempt] = ContextVar("tenuto_attempt")


def idempotency_key() -> str:
    """In an activity: a UUID that is the same on every attempt, and differs for any other call."""
    if not activity.in_activity():
        raise TenutoError("idempotency_key() works only in an activity.")
    info = activity.info()
    # Gateways and stored results hold these keys, so the recipe can never change. The time tells
    # apart two calls that were given one activity_id. A local activity's time is not stable.
    scheduled = info.scheduled_time.isoformat() if info.in_workflow and not info.is_local else None
    run_id = info.workflow_run_id or info.activity_run_id
    parts = [info.namespace, run_id, info.activity_type, info.activity_id, scheduled]
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))
