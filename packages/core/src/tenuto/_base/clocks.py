"""Clocks and event loops that go on while a test has frozen time.

freezegun replaces `time.monotonic` wherever a module has it by name, so this hides its reference.
"""

import asyncio
import functools
import sys
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta

from tenuto._base.generics import T


def _real(name: str) -> Callable[[], float]:
    """freezegun keeps the real functions, in case this module is imported while time is frozen."""
    kept = getattr(sys.modules.get("freezegun.api"), f"real_{name}", None)
    return functools.partial(kept or getattr(time, name))


monotonic = _real("monotonic")
_BOOTED = _real("time")() - monotonic()
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def real_time_ns() -> int:
    """The time that a server on this machine has. It misses later corrections of the clock."""
    return int((_BOOTED + monotonic()) * 1e9)


def real_now() -> datetime:
    return _EPOCH + timedelta(microseconds=real_time_ns() // 1000)


def new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    if isinstance(loop, asyncio.BaseEventLoop):  # uvloop has a clock of its own.
        vars(loop)["time"] = monotonic
    return loop


def run_on_a_new_loop(coroutine: Coroutine[object, object, T]) -> T:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(coroutine)
