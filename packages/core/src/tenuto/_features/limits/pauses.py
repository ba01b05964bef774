"""Which activities are paused. The server keeps that as a mark on a queue for each."""

import asyncio
from contextlib import suppress
from weakref import WeakKeyDictionary

from temporalio.service import RPCError

from tenuto._app.application import Application
from tenuto._app.connection import Connection
from tenuto._app.queue_marks import KEEPS_NO_MARKS, leave_mark, mark_of
from tenuto._base.clocks import monotonic
from tenuto._base.side_queues import pause_queue

TRUSTED_SECONDS = 2
"""How long a worker goes by what it has read. It reads only when an attempt comes."""
_PAUSED, _RESUMED = "tenuto-paused-v1", "tenuto-resumed-v1"
_ANY = ""
"""Stands for any activity. Its mark spares an app that has never paused a call for each."""

_known: WeakKeyDictionary[Connection, dict[str, tuple[float, bool]]] = WeakKeyDictionary()


async def set_paused(app: Application, activity: str, *, is_paused: bool) -> None:
    for name in (_ANY, activity) if is_paused else (activity,):
        queue = pause_queue(app.settings.task_queue, name)
        await leave_mark(app.connection, queue, _PAUSED if is_paused else _RESUMED)


async def is_paused(app: Application, activity: str) -> bool:
    """Ask the server. An alias is paused with its activity."""
    return await _read(app, _ANY) and await _read(app, present_name(app, activity))


async def paused_activities(app: Application) -> list[str]:
    if not await _read(app, _ANY):
        return []
    names = sorted({present_name(app, each) for each in app.registry.activities_by_name if each})
    marks = await asyncio.gather(*(_read(app, each) for each in names))
    return [name for name, mark in zip(names, marks, strict=True) if mark]


async def was_paused_lately(app: Application, activity: str) -> bool:
    """`is_paused` for a worker, which can't ask before every attempt."""
    return await _recall(app, _ANY) and await _recall(app, present_name(app, activity))


def present_name(app: Application, activity: str) -> str:
    record = app.registry.activities_by_name.get(activity)
    return str(record.present_name) if record else activity


async def _recall(app: Application, name: str) -> bool:
    known = _known.setdefault(app.connection, {})
    read_at, mark = known.get(name, (None, False))
    if read_at is None or monotonic() - read_at > TRUSTED_SECONDS:
        asked_at = monotonic()
        with suppress(RPCError):  # In an outage, what was known still stands.
            mark = await _read(app, name)
        known[name] = asked_at, mark
    return mark


async def _read(app: Application, name: str) -> bool:
    try:
        return await mark_of(app.connection, pause_queue(app.settings.task_queue, name)) == _PAUSED
    except RPCError as error:
        if error.status not in KEEPS_NO_MARKS:
            raise
        return False
