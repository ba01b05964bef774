"""The state of one attempt, shared by the layers around it."""

import hashlib
import json
import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.activity_task import Start

from tenuto._base.errors import PayloadTooLargeError, TenutoError
from tenuto._injection.dependencies import Dependency
from tenuto._injection.lifetime import Lifetime
from tenuto._workflow.call_notes import CallNote


class Attempt:
    def __init__(self, start: Start, size_limit: int, *, may_shrink: bool) -> None:
        """`may_shrink` says that a codec or external storage may yet bring a result within it."""
        self.lifetime = Lifetime()
        self.injected: dict[Dependency, object] = {}
        self.result: object = None
        self.payload: Payload | None = None
        self.heartbeat_details: Sequence[object] | None = None
        self.send_heartbeat: Callable[..., None] = activity.heartbeat
        self.headers: Mapping[str, Payload] = start.header_fields
        self._start = start
        self._size_limit = size_limit
        self._may_shrink = may_shrink
        self._deadline = time.monotonic() + _allowed_seconds(start)

    @property
    def note(self) -> CallNote:
        return CallNote.read(self._start.header_fields)  # The SDK has decrypted them in place.

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def latest_details(self, info: activity.Info) -> Sequence[object]:
        """What a heartbeat of Tenuto's own repeats, since a bare one would erase the checkpoint."""
        return info.heartbeat_details if self.heartbeat_details is None else self.heartbeat_details

    def keep(self, result: object) -> object:
        """Encode the result while the scope is open, so that a bad one rolls the attempt back."""
        payload = activity.payload_converter().to_payload(result)
        if not self._may_shrink:
            self.check_size(payload.ByteSize())
        self.result, self.payload = result, payload
        return result

    def check_size(self, size: int) -> None:
        if size > self._size_limit:
            what = f"The result of {self._start.activity_type}"
            raise PayloadTooLargeError(what, size, self._size_limit)


current_attempt: ContextVar[Attempt] = ContextVar("tenuto_attempt")


def _allowed_seconds(start: Start) -> float:
    """From durations and the server's own times, so that this host's clock has no say."""
    own = start.start_to_close_timeout.ToNanoseconds() or math.inf
    in_all = start.schedule_to_close_timeout.ToNanoseconds() or math.inf
    if not start.is_local:
        in_all -= start.started_time.ToNanoseconds() - start.scheduled_time.ToNanoseconds()
    return min(own, in_all) / 1e9


def idempotency_key() -> str:
    """In an activity: a UUID that is the same on every attempt, and differs for any other call."""
    if not activity.in_activity():
        raise TenutoError("idempotency_key() works only in an activity.")
    info, attempt = activity.info(), current_attempt.get(None)
    note = attempt.note if attempt and info.is_local else CallNote()
    return call_key(info, note.known_as or info.activity_id)


def call_key(info: activity.Info, name: str) -> str:
    # Gateways and stored results hold these keys, so the recipe can never change. The time tells
    # apart two calls that were given one activity_id. A local activity's time is not stable.
    scheduled = info.scheduled_time.isoformat() if info.in_workflow and not info.is_local else None
    return key_in_run(info, info.activity_type, name, scheduled)


def key_in_run(info: activity.Info, *parts: str | None) -> str:
    run_id = info.workflow_run_id or info.activity_run_id
    digest = hashlib.sha256(json.dumps([info.namespace, run_id, *parts]).encode()).digest()
    return str(uuid.UUID(bytes=digest[:16], version=4))
