"""`--reload`: a supervisor that runs the same command again whenever the code changes."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import watchfiles

from tenuto._commands.console import Console

SUPERVISOR = "TENUTO_SUPERVISOR_PID"
_GRACE_ON_RELOAD_SECONDS = 2


def supervisor() -> int | None:
    """The supervisor's process id, in a worker that has one."""
    return int(os.environ.get(SUPERVISOR, 0)) or None


def has_lost_its_supervisor() -> bool:
    return supervisor() not in (None, os.getppid())


async def outlive(then: Callable[[], None]) -> None:
    """Call `then` if the supervisor is killed."""
    if supervisor():
        while not has_lost_its_supervisor():
            await asyncio.sleep(1)
        then()


def supervise(console: Console) -> int:
    worker: subprocess.Popen[bytes] | None = None
    stopping = failure_told = False

    def on_signal(*_: object) -> None:
        nonlocal stopping
        stopping = True
        if worker:
            worker.terminate()

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    script = Path(sys.argv[0]).resolve()
    roots = {Path.cwd(), *([script.parent] if script.name == "manage.py" else [])}
    # The first turn of the loop comes once the watch is on, so no early change is missed.
    for changes in watchfiles.watch(
        *roots,
        watch_filter=watchfiles.PythonFilter(),
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if stopping:
            break
        if changes and worker:
            console.say(f"{min(path for _, path in changes)} changed: reloading the worker.")
            _stop(worker)
        if changes or worker is None:
            environment = {**os.environ, SUPERVISOR: str(os.getpid())}
            worker = subprocess.Popen([sys.executable, *sys.orig_argv[1:]], env=environment)
            failure_told = False
            if stopping:
                worker.terminate()
        elif worker.poll() is not None and not failure_told:
            failure_told = True
            console.say("The worker has exited. It starts again when the code changes.")
    # A worker that was still starting has died of the signal, which is no failure.
    return max(worker.wait(), 0) if worker else 0


def _stop(worker: subprocess.Popen[bytes]) -> None:
    worker.terminate()
    with suppress(subprocess.TimeoutExpired):
        worker.wait(_GRACE_ON_RELOAD_SECONDS)
    worker.terminate()
    worker.wait()
