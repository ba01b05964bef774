"""Names an `async def` activity that blocks the event loop."""

import asyncio
import logging
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

logger = logging.getLogger("tenuto.activity")

STALL_SECONDS = 0.5
_activity_tasks: WeakKeyDictionary[asyncio.Task[object], str] = WeakKeyDictionary()


def name_task(activity: str) -> None:
    if task := asyncio.current_task():
        _activity_tasks[task] = activity


@contextmanager
def watching(is_held: Callable[[], bool]) -> Iterator[None]:
    """Watch the running loop from a thread, which can speak while the loop is still blocked."""
    loop, loop_thread, stop = asyncio.get_running_loop(), threading.get_ident(), threading.Event()

    def watch() -> None:
        while not stop.wait(STALL_SECONDS / 2):
            task, answered = asyncio.current_task(loop), threading.Event()
            if task is None or task not in _activity_tasks:
                continue
            loop.call_soon_threadsafe(answered.set)
            if answered.wait(STALL_SECONDS) or asyncio.current_task(loop) is not task or is_held():
                continue
            logger.warning(
                "The async activity %s has blocked the event loop for over %g s, which stops every "
                "workflow and heartbeat in this worker. Make it a `def`, or await the call:\n%s",
                _activity_tasks[task],
                STALL_SECONDS,
                "".join(traceback.format_stack(sys._current_frames()[loop_thread], 3)).rstrip(),
            )
            while not (answered.wait(STALL_SECONDS) or stop.is_set()):
                pass

    thread = threading.Thread(target=watch, name="tenuto-watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
