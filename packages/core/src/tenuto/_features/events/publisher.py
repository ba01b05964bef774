"""Gets an attempt's events and progress to its workflow's log.

They go in batches, at most five a second and more rarely as the attempt grows old, since the
server counts each one. The last progress rides on the result, so it needs no call.
"""

import asyncio
import logging
import threading
import uuid
from contextlib import suppress
from contextvars import ContextVar, copy_context

from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowExecutionDescription
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.application import Application
from tenuto._app.rpc_errors import is_gone
from tenuto._base.clocks import monotonic
from tenuto._base.errors import PayloadTooLargeError, TenutoError
from tenuto._features.events.appending import Owner, append
from tenuto._features.events.messages import NEWS, Audience, Entry, News, Progress, in_bundles
from tenuto._worker.attempt import Attempt

logger = logging.getLogger("tenuto.activity")

_SHORTEST_PAUSE = 0.2
# A pause is at least this share of the attempt's age.
_EVENTS_PAUSE, _PROGRESS_PAUSE = 1 / 500, 1 / 50
_MOST_BYTES = 10_000_000
_PATIENCE_AFTER_FAILURE = 5


class Publisher:
    """`publish` and `set_progress` are for any thread, and the rest for the worker's loop."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._app: Application | None = None
        self._audience: WorkflowExecutionDescription | None = None
        self._sending: asyncio.Task[None] | None = None
        self._has_ended = False
        self._events: list[Payload] = []
        """The events that the server has not confirmed."""
        self._progress: Progress | None = None
        self._sent_progress: Progress | None = None
        self._confirmed = self._number = self._size = 0
        self._refusal: str | None = None

    def publish(self, app: Application, event: Payload) -> None:
        if self._refusal:
            raise TenutoError(self._refusal)
        with self._lock:
            self._size += event.ByteSize()
            if self._size > _MOST_BYTES:
                raise PayloadTooLargeError("What this attempt publishes", self._size, _MOST_BYTES)
            self._begin(app)
            self._events.append(event)

    def set_progress(self, app: Application, progress: Progress) -> None:
        if Audience.KEY not in self._attempt.headers:
            with self._lock:
                self._begin(app)
                self._progress = progress

    async def finish(self, result: Payload | None) -> None:
        """After a success, send what is left before the workflow gets the result."""
        if not self._stop():
            return
        if self._progress and result and result.ByteSize() < self._attempt.size_limit / 2:
            last = News(progress=self._progress, sender=self._sender, number=1, first=0)
            result.metadata[NEWS], self._sent_progress = last.as_payload().data, self._progress
        await self._send_the_rest()
        if self._refusal and self._events:
            raise TenutoError(self._refusal)

    async def give_up(self) -> None:
        """After a failure, try briefly to send what is left."""
        if self._stop():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._send_the_rest(), _PATIENCE_AFTER_FAILURE)

    def _begin(self, app: Application) -> None:
        if self._app is None and not app.is_offline:
            self._app, self._sender = app, uuid.uuid4().hex
            self._loop.call_soon_threadsafe(self._start, context=copy_context())

    def _start(self) -> None:
        if not self._has_ended:
            self._sending = asyncio.create_task(self._send_now_and_then())

    def _stop(self) -> bool:
        """Returns whether the attempt has published anything."""
        self._has_ended = True
        if self._sending:
            self._sending.cancel()
        return self._app is not None

    @property
    def _new_progress(self) -> Progress | None:
        """A local activity has no time from the server, by which to order its progress."""
        is_new = self._progress != self._sent_progress and not self._attempt.start.is_local
        return self._progress if is_new else None

    @property
    def _has_news(self) -> bool:
        return bool(self._events or self._new_progress) and not self._refusal

    async def _send_now_and_then(self) -> None:
        first = last = monotonic()
        while True:
            await asyncio.sleep(_SHORTEST_PAUSE)
            now, share = monotonic(), _EVENTS_PAUSE if self._events else _PROGRESS_PAUSE
            if self._has_news and now - last >= (now - first) * share:
                last = now
                await self._try_to_send()

    async def _send_the_rest(self) -> None:
        while self._has_news and self._attempt.seconds_overdue <= 0:
            if not await self._try_to_send():
                await asyncio.sleep(_SHORTEST_PAUSE)

    async def _try_to_send(self) -> bool:
        if self._attempt.seconds_overdue > 0:  # The next attempt may be publishing by now.
            return False
        try:
            await self._send()
        except RPCError as error:
            if is_gone(error):  # Its run has been deleted, so nobody is listening.
                self._events.clear()
                self._sent_progress = self._progress
            elif error.status is RPCStatusCode.INVALID_ARGUMENT:
                self._refusal = f"The workflow's log takes no more events: {error.message}"
            logger.debug("An activity's events were not sent: %s", error)
            return False
        return True

    async def _send(self) -> None:
        assert self._app
        attempt = self._attempt
        if self._audience is None:
            named = Audience.read(attempt.headers)
            run = named if named.workflow_id else attempt.start.workflow_execution
            sdk = self._app.connection.client
            handle = sdk.get_workflow_handle(str(run.workflow_id), run_id=run.run_id)
            self._audience = await handle.describe()
        self._number += 1
        age = int((monotonic() - attempt.began) * 1e9)
        with self._lock:
            entry = Entry(
                events=next(in_bundles(self._events), []),
                progress=self._new_progress,
                progress_at=attempt.start.started_time.ToNanoseconds() + age,
                sender=self._sender,
                number=self._number,
                first=self._confirmed,
            )
        await append(self._app, Owner.of(self._audience), self._audience.task_queue, entry)
        with self._lock:
            del self._events[: len(entry.events)]
            self._confirmed += len(entry.events)
            self._sent_progress = entry.progress or self._sent_progress


current_publisher: ContextVar[Publisher | None] = ContextVar("tenuto_publisher", default=None)
"""The items of a batch share the batch's publisher."""
