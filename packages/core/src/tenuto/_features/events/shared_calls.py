"""One call to the server for all the readers in a process that ask the same."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Future
from typing import Any

from tenuto._base.clocks import monotonic
from tenuto._base.generics import T

_lock = threading.Lock()
_calls: dict[Hashable, tuple[float, "Future[list[Any]]"]] = {}
"""Each with the time until which it may be joined."""


async def shared(key: Hashable, seconds: float, call: Callable[[], Awaitable[T]]) -> T:
    """The result of an equal call that is under way or that recent, on any thread's loop."""
    key = (os.getpid(), key)
    while True:
        own, now = Future[list[T]](), monotonic()
        own.set_running_or_notify_cancel()  # So that no reader who leaves can cancel it.
        with _lock:
            if len(_calls) > 1 and next(iter(_calls.values()))[0] < now:
                for old in [old for old, (until, _) in _calls.items() if until < now]:
                    del _calls[old]
            until, found = _calls.get(key, (0.0, own))
            if until < now:
                _calls.pop(key, None)
                _calls[key] = (now + seconds, found := own)
        if found is own:
            break
        if results := found.result() if found.done() else await asyncio.wrap_future(found):
            joined: T = results[0]
            return joined
    try:
        own.set_result([result := await call()])
    except BaseException:
        with _lock:
            _calls.pop(key, None)
        own.set_result([])  # The others try for themselves.
        raise
    return result
