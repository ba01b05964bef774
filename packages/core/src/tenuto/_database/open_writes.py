"""The caller's uncommitted writes, which a call to the server must not overtake."""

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
from tenuto._payloads.context.requests import RequestValues, running_request


class Writes(ABC):
    """What one of the app's sessions or connections has written. Its owner keeps it alive."""

    _request: weakref.ref[RequestValues] | None = None

    @property
    @abstractmethod
    def are_uncommitted(self) -> bool:
        """Whether a rollback would undo any of them. Any thread may ask."""

    def note(self) -> None:
        """Call it where the app uses the transaction. Calls from that context then see it."""
        known, request = _noted.get(), running_request.get()
        self._request = weakref.ref(request) if request else None
        if not known or known[-1]() is not self:
            others = (each for each in known if each() not in (None, self))
            _noted.set((*others, weakref.ref(self)))
        # A `def` dependency runs on a pool's thread, in a copy of its request's context.
        if request and not is_on_loop():
            _of_requests.setdefault(request, {})[weakref.ref(self)] = None


is_sending_now: ContextVar[bool] = ContextVar("tenuto_send_now", default=False)
_noted: ContextVar[tuple[weakref.ref[Writes], ...]] = ContextVar("tenuto_writes", default=())
_of_requests: weakref.WeakKeyDictionary[RequestValues, dict[weakref.ref[Writes], None]]
_of_requests = weakref.WeakKeyDictionary()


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
    """Those of the caller, the most recently used first. None inside `send_now`."""
    if is_sending_now.get():
        return []
    request = running_request.get()
    known = [*(_of_requests.get(request, ()) if request else ()), *_noted.get()]
    # What a test, or an earlier request of this thread, has left open is not this request's.
    alive = filter(None, (each() for each in reversed(known)))
    own = request and weakref.ref(request)
    return [each for each in alive if each._request == own and each.are_uncommitted]


def refuse_amid_writes(call: str) -> None:
    if uncommitted_writes():
        raise TenutoError(
            f"{call} would reach Temporal before this transaction has committed its writes, and a "
            "rollback wouldn't undo it. Send it with the commit through temporal.outbox(), make it "
            "after the commit, or put it in `with tenuto.send_now():`."
        )


@functools.cache
def watch_sqlalchemy() -> None:
    """From before the first write, whether or not the settings name a database."""
    watcher = "tenuto._database.alchemy_writes"
    after_import("sqlalchemy", functools.partial(importlib.import_module, watcher))
