"""Which activities are paused. The server keeps that as a mark on a queue for each."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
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
    for name in [_ANY] * is_paused + names_of(app, activity):
        queue = pause_queue(app.settings.task_queue, name)
        await leave_mark(app.connection, queue, _PAUSED if is_paused else _RESUMED)


async def is_paused(app: Application, activity: str) -> bool:
    return await _is_marked(app, activity, _read)


async def was_paused_lately(app: Application, activity: str) -> bool:
    """`is_paused` for a worker, which can't ask before every attempt."""
    return await _is_marked(app, activity, _recall)


async def paused_activities(app: Application) -> list[str]:
    if not await _read(app, _ANY):
        return []
    names = [*filter(None, app.registry.activities_by_name)]
    marks = await asyncio.gather(*(_read(app, each) for each in names))
    return sorted({names_of(app, name)[0] for name in itertools.compress(names, marks)})


def names_of(app: Application, activity: str) -> list[str]:
    """An activity's present name, and then its aliases. A pause under any of them counts."""
    record = app.registry.activities_by_name.get(activity)
    return [str(record.present_name), *record.behaviour.aliases] if record else [activity]


async def _is_marked(
    app: Application, activity: str, read: Callable[[Application, str], Awaitable[bool]]
) -> bool:
    if not await read(app, _ANY):
        return False
    return any(await asyncio.gather(*(read(app, each) for each in names_of(app, activity))))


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
