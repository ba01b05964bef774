"""The SDK's native threads, which must not be there when the process forks or ends.

Rust keeps its sleeping threads in one table. A child inherits their entries and reuses their
stacks, and then crashes or misses a wake-up. So they are stopped before a fork, if nothing uses
them, and the next call on either side starts new ones.
"""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    PrometheusConfig,
    Runtime,
    TelemetryConfig,
)

from tenuto._base.clocks import monotonic
from tenuto._sdk.service import release_native_part

_CORE_LOGS = LoggingConfig(
    LoggingConfig.default.filter,
    LogForwardingConfig(logging.getLogger("temporalio.core"), append_target_to_name=False),
)
"""By default the SDK's core writes past `logging`, in colours."""
HEARTBEAT = timedelta(seconds=10)
"""How often workers tell the server that they live. The SDK's minute hides a death too long."""
_SETTLE_SECONDS = 0.05
_MOST_SECONDS_AT_EXIT = 2


class User(Protocol):
    def let_go(self) -> object:
        """Forget the runtime, and return the SDK's client that was on it, if any."""


class _Process:
    def __init__(self) -> None:
        self.runtime: Runtime | None = None
        self.users: weakref.WeakSet[User] = weakref.WeakSet()
        self.uses: set[object] = set()
        self.last_use = 0.0
        self.kept: list[object] = []


# By process id. What a child inherits belongs to threads that it lacks: freeing it could hang.
_processes: dict[int, _Process] = {}


def _process() -> _Process:
    return _processes.get(os.getpid()) or _processes.setdefault(os.getpid(), _Process())


def new_runtime(metrics: PrometheusConfig | None = None) -> Runtime:
    telemetry = TelemetryConfig(logging=_CORE_LOGS, metrics=metrics)
    return Runtime(telemetry=telemetry, worker_heartbeat_interval=HEARTBEAT)


def process_runtime(user: User | None = None) -> Runtime:
    """Call it inside `using_the_runtime`."""
    process = _process()
    if user:
        process.users.add(user)
    if process.runtime is None:
        made = new_runtime()
        process.runtime = process.runtime or made
    return process.runtime


@contextmanager
def using_the_runtime() -> Iterator[None]:
    process = _process()
    process.uses.add(use := object())
    try:
        yield
    finally:
        process.last_use = monotonic()
        process.uses.discard(use)


def keep_the_runtime() -> None:
    """Keep the runtime alive for a worker, which polls by itself."""
    _process().uses.add("worker")


def after_a_call() -> None:
    """uWSGI's master forks without telling Python, so there the threads end after each call."""
    if (uwsgi := sys.modules.get("uwsgi")) and uwsgi.worker_id() == 0:
        _stop_the_threads()


def _stop_the_threads() -> None:
    process = _process()
    if process.runtime is None or process.uses:
        return
    # Stopping waits for them with the GIL held, so none may still be handing over a reply.
    time.sleep(max(process.last_use + _SETTLE_SECONDS - monotonic(), 0))
    is_busy = not _wait_for_native_threads(2 * _SETTLE_SECONDS)
    held = [process.runtime, *filter(None, (user.let_go() for user in list(process.users)))]
    process.runtime = None
    if is_busy or process.uses or monotonic() - process.last_use < _SETTLE_SECONDS:
        process.kept += held
    else:
        for each in held:
            release_native_part(each)


def _wait_for_native_threads(seconds: float) -> bool:
    """Returns whether they have all left Python."""
    deadline = monotonic() + seconds
    while (is_busy := _has_native_threads_in_python()) and monotonic() < deadline:
        time.sleep(_SETTLE_SECONDS / 10)
    return not is_busy


def _has_native_threads_in_python() -> bool:
    """Whether a native thread is handing over a reply: it has no frame, or one of asyncio's."""
    known = {thread.ident for thread in threading.enumerate()} | {threading.get_ident()}
    frames = sys._current_frames()
    return any(
        id not in frames or frames[id].f_globals.get("__name__", "").startswith("asyncio.")
        for id in sys._current_exceptions().keys() - known
    )


# One that is still handing over the last reply when Python ends would abort the process.
atexit.register(_wait_for_native_threads, _MOST_SECONDS_AT_EXIT)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_the_threads)
