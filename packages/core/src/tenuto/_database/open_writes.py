"""The caller's uncommitted writes, which a call to the server must not overtake."""

import asyncio
import functools
import importlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tenuto._base.after_import import after_import
from tenuto._base.errors import TenutoError
from tenuto._base.loops import is_on_loop
from tenuto._base.units_of_work import unit_of_work


class Writes(ABC):
    """What one of the app's sessions or connections has written. Its owner keeps it alive."""

    loop: asyncio.AbstractEventLoop | None = None
    """The event loop on which the app has last used the transaction, if any."""
    _unit: weakref.ref[object] | None = None
    _task: weakref.ref[asyncio.Task[object]] | None = None

    @property
    @abstractmethod
    def are_uncommitted(self) -> bool:
        """Whether a rollback would undo any of these writes. Safe to read from any thread."""

    def note(self) -> None:
        """Record that the app is using the transaction, so that calls in this context see it."""
        known, unit = _noted.get(), unit_of_work.get()
        task = asyncio.current_task() if is_on_loop() else None
        self._unit = weakref.ref(unit) if unit else None
        self._task, self.loop = (weakref.ref(task), task.get_loop()) if task else (None, None)
        if not known or known[-1]() is not self:
            others = (each for each in known if each() not in (None, self))
            _noted.set((*others, weakref.ref(self)))
        # A child task, or a `def` dependency on a pool's thread, has only a copy of the context.
        if unit:
            _of_units.setdefault(unit, weakref.WeakKeyDictionary())[self] = None

    @property
    def _is_a_running_tasks(self) -> bool:
        return bool(self._task and (task := self._task()) and not task.done())


is_sending_now: ContextVar[bool] = ContextVar("tenuto_send_now", default=False)
_noted: ContextVar[tuple[weakref.ref[Writes], ...]] = ContextVar("tenuto_writes", default=())
_of_units: weakref.WeakKeyDictionary[object, weakref.WeakKeyDictionary[Writes, None]]
_of_units = weakref.WeakKeyDictionary()


@contextmanager
def send_now() -> Iterator[None]:
    """Let the calls in this block go out at once, although a transaction has uncommitted writes.

    A rollback doesn't undo them, and their work may begin before the commit.
    """
    outer = is_sending_now.get()
    is_sending_now.set(True)
    try:
        yield
    finally:
        is_sending_now.set(outer)


def uncommitted_writes() -> list[Writes]:
    """The caller's uncommitted writes, the most recently used first, or none inside `send_now`."""
    if is_sending_now.get():
        return []
    unit = unit_of_work.get()
    handed_over = (
        [each for each in [*_of_units.get(unit, ())] if not each._is_a_running_tasks]
        if unit
        else []
    )
    known = [*handed_over, *filter(None, (each() for each in _noted.get()))]
    # What a test, or an earlier request of this thread, has left open is not this request's.
    own = weakref.ref(unit) if unit else None
    return [each for each in reversed(known) if each._unit == own and each.are_uncommitted]


def refuse_amid_writes(call: str) -> None:
    if uncommitted_writes():
        raise TenutoError(
            f"{call} would reach Temporal before this transaction has committed its writes, and a "
            "rollback wouldn't undo it. Send it with the commit through temporal.outbox(), make it "
            "after the commit, or put it in `with tenuto.send_now():`."
        )


@functools.cache
def watch_sqlalchemy() -> None:
    """Watch SQLAlchemy from before the first write, whether or not the settings name a database."""
    watcher = "tenuto._database.alchemy_writes"
    after_import("sqlalchemy", functools.partial(importlib.import_module, watcher))
