"""Gets an attempt's events and progress to its workflow.

They go as signals, at most five a second and more rarely as the attempt grows old, since each
adds four events to a history. What is left at the end rides on the result, so a short activity
sends no signal at all.
"""

import asyncio
import logging
import threading
import time
import uuid
from contextlib import suppress
from contextvars import ContextVar, copy_context

from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.rpc_errors import is_gone
from tenuto._base.errors import PayloadTooLargeError, TenutoError
from tenuto._features.events.messages import NEWS, Audience, News, Progress
from tenuto._payloads.packing import PART_BYTES, in_parts
from tenuto._worker.attempt import Attempt

logger = logging.getLogger("tenuto.activity")

_SHORTEST_PAUSE = 0.2
# A pause is at least this share of the attempt's age.
_EVENTS_PAUSE, _PROGRESS_PAUSE = 1 / 500, 1 / 50
_FULL_HISTORY = 10_000
"""Past this many events, progress no longer gets a signal of its own."""
_MOST_BYTES = 10_000_000
_MOST_RIDING_BYTES = 64 * 1024
_PATIENCE_AFTER_FAILURE = 5


class Publisher:
    """`publish` and `set_progress` are for any thread, and the rest for the worker's loop."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._sending: asyncio.Task[None] | None = None
        self._has_ended = False
        self._events: list[Payload] = []
        """The events that the server has not confirmed."""
        self._progress: Progress | None = None
        self._sent_progress: Progress | None = None
        self._confirmed = self._number = self._size = 0
        self._refusal: str | None = None

    def publish(self, client: Client, event: Payload) -> None:
        if self._refusal:
            raise TenutoError(self._refusal)
        with self._lock:
            self._size += event.ByteSize()
            if self._size > _MOST_BYTES:
                raise PayloadTooLargeError("What this attempt publishes", self._size, _MOST_BYTES)
            self._begin(client)
            self._events.append(event)

    def set_progress(self, client: Client, progress: Progress) -> None:
        if Audience.KEY not in self._attempt.headers:
            with self._lock:
                self._begin(client)
                self._progress = progress

    async def finish(self, result: Payload | None) -> None:
        """After a success, put what is left in the result's metadata, or send it before that."""
        if not (self._stop() and self._has_news):
            return
        size = sum(each.ByteSize() for each in self._events)
        has_room = result and result.ByteSize() < self._attempt.size_limit / 2
        is_light = has_room and size < _MOST_RIDING_BYTES and self._result_reaches_the_audience
        if result and (is_light or not self._can_signal):
            result.metadata[NEWS] = self._news(self._events).as_payload().data
        else:
            await self._send_the_rest()
        if self._refusal and self._events and not is_light:
            raise TenutoError(self._refusal)

    async def give_up(self) -> None:
        """After a failure, try briefly to send what is left."""
        if self._stop():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._send_the_rest(), _PATIENCE_AFTER_FAILURE)

    def _begin(self, client: Client) -> None:
        if self._client is None:
            self._client, self._sender = client, uuid.uuid4().hex
            self._audience = Audience.read(self._attempt.headers)
            self._loop.call_soon_threadsafe(self._start, context=copy_context())

    def _start(self) -> None:
        if self._can_signal and not self._has_ended:
            self._sending = asyncio.create_task(self._send_now_and_then())

    def _stop(self) -> bool:
        """Returns whether the attempt has used it."""
        self._has_ended = True
        if self._sending:
            self._sending.cancel()
        return self._client is not None

    @property
    def _can_signal(self) -> bool:
        """A local activity's signal would fail the task that runs it, if that ends the run."""
        return bool(self._audience.workflow_id) or not self._attempt.start.is_local

    @property
    def _result_reaches_the_audience(self) -> bool:
        is_in_a_batch = self._audience.workflow_id and self._attempt.start.is_local
        return not (is_in_a_batch or self._is_for_a_parent)

    @property
    def _is_for_a_parent(self) -> bool:
        """The items of a long map run in child workflows."""
        own = self._attempt.start.workflow_execution.run_id
        return bool(self._audience.workflow_id) and self._audience.run_id != own

    @property
    def _has_news(self) -> bool:
        return bool(self._events) or self._progress != self._sent_progress

    async def _send_now_and_then(self) -> None:
        first = last = time.monotonic()
        while not self._refusal:
            await asyncio.sleep(_SHORTEST_PAUSE)
            now, share = time.monotonic(), _EVENTS_PAUSE if self._events else _PROGRESS_PAUSE
            if self._has_news and now - last >= (now - first) * share:
                last = now
                await self._try_to_send()

    async def _send_the_rest(self) -> None:
        while self._can_signal and self._has_news and not self._refusal:
            if self._attempt.seconds_overdue > 0:
                return
            if not await self._try_to_send():
                await asyncio.sleep(_SHORTEST_PAUSE)

    async def _try_to_send(self) -> bool:
        if self._attempt.seconds_overdue > 0:  # The next attempt may be publishing by now.
            return False
        try:
            await self._send()
        except RPCError as error:
            if is_gone(error):  # Its run has closed, so nobody is listening.
                self._events.clear()
                self._sent_progress = self._progress
            elif error.status is RPCStatusCode.INVALID_ARGUMENT:
                self._refusal = f"The workflow takes no more events: {error.message}"
            logger.debug("An activity's events were not sent: %s", error)
            return False
        return True

    async def _send(self) -> None:
        assert self._client
        run = self._audience if self._audience.workflow_id else None
        own = self._attempt.start.workflow_execution
        handle = self._client.get_workflow_handle(
            str((run or own).workflow_id), run_id=(run or own).run_id
        )
        with self._lock:
            part = next(in_parts(([each] for each in self._events), 50_000, PART_BYTES), [])
            news = self._news([each for [each] in part])
        # A map may have more items than its workflow can have signals.
        if (news.events and not self._is_for_a_parent) or await _has_room(handle):
            await handle.signal(NEWS, RawValue(news.as_payload()))
            self._sent_progress = news.progress or self._sent_progress
        elif news.events:
            logger.warning("An item's events are dropped: the history of %r is full.", handle.id)
        elif self._has_ended:
            self._sent_progress = self._progress
        with self._lock:
            del self._events[: len(news.events)]
            self._confirmed += len(news.events)

    def _news(self, events: list[Payload]) -> News:
        self._number += 1
        return News(
            events=events,
            progress=None if self._progress == self._sent_progress else self._progress,
            sender=self._sender,
            number=self._number,
            first=self._confirmed,
        )


async def _has_room(handle: WorkflowHandle[object, object]) -> bool:
    return (await handle.describe()).history_length < _FULL_HISTORY


current_publisher: ContextVar[Publisher | None] = ContextVar("tenuto_publisher", default=None)
"""The items of a batch share the batch's."""
