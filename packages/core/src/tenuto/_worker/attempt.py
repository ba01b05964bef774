"""The state of one attempt, shared by the layers around it."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context

from temporalio import activity
from temporalio.api.common.v1 import Payload

from tenuto._base.clocks import monotonic
from tenuto._base.errors import PayloadTooLargeError
from tenuto._base.lazy import lazy
from tenuto._base.observers import Ids
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import Binding
from tenuto._definitions.records import ActivityRecord
from tenuto._injection.dependencies import Dependency
from tenuto._injection.lifetime import Lifetime
from tenuto._payloads.fit import change_on_the_way
from tenuto._sdk.bridge import Start


class Attempt:
    def __init__(self, start: Start, size_limit: int, *, may_shrink: bool) -> None:
        """`may_shrink` says that a codec or external storage may yet bring a result within it."""
        self.lifetime = Lifetime()
        self.injected: dict[Dependency, object] = {}
        self.binding: Binding | None = None
        self.values: Sequence[object] = ()
        """Its arguments, in the order in which they were sent."""
        self.result: object = None
        self.payload: Payload | None = None
        self.heartbeat_details: Sequence[object] | None = None
        self.send_heartbeat: Callable[..., None] = activity.heartbeat
        self.headers: Mapping[str, Payload] = start.header_fields
        self.start = start
        self.size_limit = size_limit
        self.may_shrink = may_shrink
        self.has_begun = False
        """Whether its arguments have been read."""
        self.is_overdue = False
        self.is_held = False
        """Whether a debugger has lifted its timeouts."""
        self.is_detached = False
        """Whether something else heartbeats for it."""
        self.is_reported = False
        """Whether its failure has been logged elsewhere, as by its child process."""
        self.is_counted = False
        """Whether the metrics have it already."""
        self.has_returned = False
        self.has_unsendable_result = False
        """Whether no payload can hold its result, so that another attempt would do no better."""
        self.runs_on: asyncio.Task[object] | int | None = None
        """The body's task, or the id of its thread."""
        self.context = copy_context()
        self.began = self.last_heartbeat = monotonic()

    @lazy
    def _deadline(self) -> float:
        return self.began + _allowed_seconds(self.start)

    @lazy
    def ids(self) -> Ids:
        start = self.start
        return {
            "activity_type": start.activity_type,
            "activity_id": start.activity_id,
            "attempt": start.attempt,
            "workflow_id": start.workflow_execution.workflow_id or None,
            "workflow_run_id": start.workflow_execution.run_id or None,
        }

    @property
    def seconds_left(self) -> float:
        return math.inf if self.is_held else self._deadline - monotonic()

    @property
    def seconds_overdue(self) -> float:
        """Past its timeout, or past the time for its next heartbeat. Negative until then."""
        silence = self.start.heartbeat_timeout.ToNanoseconds() / 1e9 or math.inf
        due = math.inf if self.is_held else min(self._deadline, self.last_heartbeat + silence)
        return monotonic() - due

    @property
    def is_the_last(self) -> bool:
        return self.start.attempt == self.start.retry_policy.maximum_attempts

    @property
    def has_time_for_another(self) -> bool:
        """Whether the call's `schedule_to_close_timeout` outlasts the back-off."""
        spent = monotonic() - self.began
        return _seconds_for_the_call(self.start) > spent + backoff(self.start)

    def latest_details(self, info: activity.Info) -> Sequence[object]:
        """What a heartbeat of Tenuto's own repeats, since a bare one would erase the checkpoint."""
        return info.heartbeat_details if self.heartbeat_details is None else self.heartbeat_details

    def keep(self, result: object, record: ActivityRecord | None = None) -> object:
        """Encode the result while the scope is open, so that a bad one rolls the attempt back.

        With the `record` of its activity, one that would arrive changed is a bad one too.
        """
        [result], converter = Arguments.of([result]), activity.payload_converter()
        try:
            [payload] = converter.to_payloads([result])
        except (TypeError, ValueError, RecursionError) as error:
            self.has_unsendable_result = True
            raise TypeError(f"{self.start.activity_type} can't return this. {error}") from None
        if record:
            returns, is_plain = record.signature.returns, not record.declaration
            if change := change_on_the_way(
                result, returns, converter, payload, is_for_the_plain_sdk=is_plain
            ):
                self.has_unsendable_result = True
                raise change.refusing(f"The result of {self.start.activity_type}")
        if not self.may_shrink:
            self.check_size(payload.ByteSize())
        self.result, self.payload = result, payload
        return result

    def check_size(self, size: int, limit: int | None = None) -> None:
        if size > (limit := limit or self.size_limit):
            what = f"The result of {self.start.activity_type}"
            raise PayloadTooLargeError(what, size, limit)


current_attempt: ContextVar[Attempt] = ContextVar("tenuto_attempt")


def backoff(start: Start) -> float:
    """The seconds that the server would wait after this attempt."""
    policy = start.retry_policy
    first = policy.initial_interval.ToNanoseconds() / 1e9
    longest = policy.maximum_interval.ToNanoseconds() / 1e9 or 100 * first
    return min(first * policy.backoff_coefficient ** min(start.attempt - 1, 100), longest)


def _allowed_seconds(start: Start) -> float:
    own = start.start_to_close_timeout.ToNanoseconds() / 1e9 or math.inf
    return min(own, _seconds_for_the_call(start))


def _seconds_for_the_call(start: Start) -> float:
    """The time left for the call, from the server's own times, so this host's clock has no say."""
    in_all = start.schedule_to_close_timeout.ToNanoseconds() or math.inf
    if not start.is_local:
        in_all -= start.started_time.ToNanoseconds() - start.scheduled_time.ToNanoseconds()
    return in_all / 1e9
