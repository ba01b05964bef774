"""Starting programs, waiting on conditions, and leaving nothing behind."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def wait_until(condition, what="the condition", seconds=60):
    """Return the condition's first true value. `what` may be a function, to describe a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.02)
    return value


def free_port():
    """A port that is free, as is the one 1000 above it, where Temporal puts its UI.

    It is below the range that the system hands out, so that no client takes it in the meantime.
    """
    while True:
        port = 10000 + int.from_bytes(os.urandom(2)) % 20000
        with suppress(OSError), socket.socket() as first, socket.socket() as second:
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1000))
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A program whose output is kept. Leaving the block ends it and its descendants."""

    def __init__(self, *command, env=None, **options):
        descriptor, name = tempfile.mkstemp(prefix="tenuto-", suffix=".log")
        self._log = Path(name)
        self._descendants = set()
        self.command = [str(word) for word in command]
        with os.fdopen(descriptor, "wb") as log:
            self._popen = subprocess.Popen(
                self.command,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        self.pid = self._popen.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def is_running(self):
        return self._popen.poll() is None

    def wait_for(self, text, times=1):
        self._wait_while_running(lambda: self.output.count(text) >= times, repr(text))
        return self

    def wait_for_port(self, port):
        self._wait_while_running(lambda: is_listening(port), f"port {port}")
        return self

    def wait(self, seconds=120):
        wait_until(lambda: not self.is_running, lambda: f"an exit:\n{self.output}", seconds)
        return self._popen.returncode

    def send(self, number):
        self._note_descendants()
        self._popen.send_signal(number)

    def send_to_all(self, number):
        os.killpg(self.pid, number)  # It leads a group of its own.

    def stop(self):
        self.send(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self._note_descendants()
        self._popen.kill()
        self._popen.wait()
        for descendant in self._descendants:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
        self._log.unlink(missing_ok=True)

    def _note_descendants(self):
        if self.is_running:
            with suppress(psutil.NoSuchProcess):
                self._descendants |= set(psutil.Process(self.pid).children(recursive=True))

    def _wait_while_running(self, condition, what):
        def failure():
            return f"{what} from {' '.join(self.command)}:\n{self.output}"

        wait_until(lambda: condition() or not self.is_running, failure)
        if not condition():
            raise RuntimeError(f"It exited before {failure()}")
