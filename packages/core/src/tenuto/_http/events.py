"""A workflow's progress, events and final status as server-sent events."""

import asyncio
import logging
import math
import re
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import ClassVar

from temporalio.client import WorkflowQueryFailedError

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.clocks import monotonic
from tenuto._base.errors import UnavailableError, WorkflowNotFoundError
from tenuto._base.loops import in_the_background
from tenuto._client.bridge import iterate
from tenuto._features.events.following import Follower
from tenuto._features.events.messages import Event, Progress
from tenuto._http.errors import reply_to
from tenuto._http.replies import Reply
from tenuto._http.starting import require_possible, standing
from tenuto._payloads.writing import write_strict_json

logger = logging.getLogger("tenuto.http")

LAST_ID_HEADER = "Last-Event-ID"
_END = "end"
# A blocking server learns that the browser has left only when it writes.
_KEEP_ALIVE_SECONDS = 3
_BRIEF_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 1, 20
_GRACE_SECONDS = 2
"""How long to wait for a start that is on its way from the outbox."""
_BRIEF_SECONDS = 20
_MOST_FAILED_QUERIES = 5


class EventStream:
    """The body of a response of server-sent events. Iterate over it with `for` or `async for`."""

    HEADERS: ClassVar[dict[str, str]] = {
        "Content-Type": "text/event-stream; charset=utf-8",
        "Cache-Control": "no-store, no-transform",
        "X-Accel-Buffering": "no",
        "Content-Encoding": "identity",
    }
    """The stream's headers, which also keep proxies and compression from holding events back."""

    def __init__(self, app: Application, follower: Follower, seconds: float) -> None:
        self._app = app
        self._follower = follower
        self._ends_at = monotonic() + seconds
        self._progress: Progress | None = None
        self._failed_queries = 0
        self._slow_look: Future[list[Event]] | None = None

    def __iter__(self) -> Iterator[bytes]:
        return iterate(aiter(self))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        follower = self._follower
        yield b"retry: 1000\n\n"
        try:
            while not follower.has_ended and monotonic() < self._ends_at:
                yield await self._next_chunk() or b": keep-alive\n\n"
            if follower.has_ended:
                status = await standing(self._app, follower.id, follower.run_id)
                yield _message(status, kind="status", id=_END)
        except UnavailableError as error:  # The browser comes back by itself.
            logger.warning("Ending the events of %r: %s", follower.id, error)

    async def _next_chunk(self) -> bytes:
        follower, chunk = self._follower, b""
        until = monotonic() + _KEEP_ALIVE_SECONDS
        while not (chunk or follower.has_ended) and monotonic() < until:
            await follower.pause()
            chunk = b"".join(
                _message(each.value, id=each.id) for each in await self._look_briefly()
            )
            if follower.progress not in (None, self._progress):
                self._progress = follower.progress
                chunk += _message(self._progress, kind="progress")
        return chunk

    async def _look_briefly(self) -> list[Event]:
        """A look that takes long goes on beside the stream, which must keep writing."""
        if self._slow_look is None:
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._look(), _BRIEF_LOOK_SECONDS)
            self._slow_look = in_the_background(self._look())
        if not self._slow_look.done():
            await asyncio.sleep(0.1)
            return []
        done, self._slow_look = self._slow_look, None
        return done.result()

    async def _look(self) -> list[Event]:
        follower = self._follower
        # A worker of an older release may have answered, or the workflow may be another service's.
        follower.asks_a_worker = self._failed_queries < _MOST_FAILED_QUERIES
        try:
            with translated(self._app.connection.endpoint, follower.id), suppress(TimeoutError):
                events = await asyncio.wait_for(follower.look(), _LONGEST_LOOK_SECONDS)
                self._failed_queries = 0
                return events
        except WorkflowNotFoundError:
            await asyncio.sleep(0.25)
        except WorkflowQueryFailedError as error:
            self._failed_queries += 1
            if self._failed_queries == _MOST_FAILED_QUERIES:
                logger.warning("%r gives no events at present: %s", follower.id, error)
            await asyncio.sleep(0.5)
        return []


async def events_reply(
    app: Application, id: str, last_id: str | None, *, wait_for_start: bool, is_brief: bool
) -> Reply | EventStream:
    if last_id == _END:
        return Reply(204)  # The only way to tell a browser not to come back.
    if last_id and not re.fullmatch("[0-9]{1,18}", last_id):
        return Reply.problem(400, f"{LAST_ID_HEADER} is not the id of an event.")
    try:
        require_possible(id)
        if not wait_for_start:
            await _until_it_exists(app, id)
    except WorkflowNotFoundError as error:
        return reply_to(error) or Reply(404)
    follower = Follower(app.connection, id, None, int(last_id or 0))
    return EventStream(app, follower, _BRIEF_SECONDS if is_brief else math.inf)


async def _until_it_exists(app: Application, id: str) -> None:
    """An outage is no answer, and any other status would keep the browser from trying again."""
    until = monotonic() + _GRACE_SECONDS
    while True:
        try:
            with suppress(UnavailableError), translated(app.connection.endpoint, id):
                await app.connection.client.get_workflow_handle(id).describe()
            return
        except WorkflowNotFoundError:
            if monotonic() > until:
                raise
        await asyncio.sleep(0.1)


def _message(data: object, *, kind: str = "", id: object = None) -> bytes:
    """JSON has no raw line break, so no value can end its message or begin another."""
    head = f"event: {kind}\n" * bool(kind) + f"id: {id}\n" * (id is not None)
    return head.encode() + b"data: " + write_strict_json(data) + b"\n\n"
