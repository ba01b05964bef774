"""`--processes`: several workers, each the same command again, behind one set of probes."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from threading import Thread

from tenuto._app.application import Health
from tenuto._commands import probes, reloading
from tenuto._commands.members import CANCEL, LINK, STOP, Status
from tenuto._worker.overdue import STALLED_SECONDS

logger = logging.getLogger("tenuto.worker")

_SHORTEST_LIFE = 1
"""So that a worker that keeps dying doesn't take a whole core."""


class _Process:
    def __init__(self) -> None:
        self._link, theirs = socket.socketpair()
        environment = {**os.environ, LINK: str(theirs.fileno())}
        environment.pop(reloading.SUPERVISOR, None)
        with theirs:
            self.popen = subprocess.Popen(
                [sys.executable, *sys.orig_argv[1:]],
                env=environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must reach it only once.
            )
        self.began = self._heard_at = time.monotonic()
        self.status: Status | None = None
        Thread(target=self._listen, name="tenuto-supervisor", daemon=True).start()

    @property
    def is_retiring(self) -> bool:
        return bool(self.status and self.status.is_retiring)

    @property
    def health(self) -> Health:
        if self.status is None:
            return Health(live=True, ready=False)
        is_heard = time.monotonic() - self._heard_at < STALLED_SECONDS
        return Health(is_heard and self.status.live, is_heard and self.status.ready)

    def order(self, what: bytes) -> None:
        with suppress(OSError):
            self._link.sendall(what)
        if self.status is None:  # It is still importing the app, and has no work.
            self.popen.terminate()

    def _listen(self) -> None:
        with suppress(OSError), self._link, self._link.makefile() as lines:
            for line in lines:
                self.status, self._heard_at = Status(*json.loads(line)), time.monotonic()


class Supervisor:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._processes: list[_Process] = []
        self._signals = 0

    @property
    def health(self) -> Health:
        processes = list(self._processes)
        is_live = all(each.health.live for each in processes if not each.is_retiring)
        is_ready = any(each.health.ready for each in processes)
        return Health(is_live, is_live and is_ready and not self._signals)

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        with ExitStack() as stack:
            if address := self._arguments.health:
                stack.enter_context(probes.serving_health(address, lambda: self.health))
            if address := self._arguments.metrics:
                stack.enter_context(probes.serving_merged_metrics(address, self._metrics_ports))
            failure = self._keep_them_running()
            return max(self._stop_them(), failure)

    def _on_signal(self, number: int, _: object) -> None:
        # Under --reload, Ctrl-C comes both from the terminal and from the reloader.
        self._signals += not (number == signal.SIGINT and reloading.supervisor())

    def _keep_them_running(self) -> int:
        """Until a signal, or until it shows that no worker can start."""
        has_worked = False
        while not (self._signals or reloading.has_lost_its_supervisor()):
            has_worked |= any(each.health.ready or each.is_retiring for each in self._processes)
            for each in list(self._processes):
                if (code := each.popen.poll()) is None:
                    continue
                if not has_worked and code > 0:
                    return code
                if time.monotonic() - each.began > _SHORTEST_LIFE:
                    self._processes.remove(each)
                    if not each.is_retiring:
                        logger.error(
                            "Process %d has ended with %d, and is replaced.", each.popen.pid, code
                        )
            working = sum(not each.is_retiring for each in self._processes)
            self._processes += [
                _Process() for _ in range((self._arguments.processes or 1) - working)
            ]
            time.sleep(0.05)
        return 0

    def _stop_them(self) -> int:
        running, orders = (
            [each for each in self._processes if each.popen.poll() is None],
            [STOP, CANCEL],
        )
        while any(each.popen.poll() is None for each in running):
            if orders and (orders[0] == STOP or self._signals > 1):
                order = orders.pop(0)
                for each in running:
                    each.order(order)
            time.sleep(0.05)
        return max([0, *(each.popen.returncode for each in running)])

    def _metrics_ports(self) -> dict[int, int]:
        ports = {
            each.popen.pid: each.status and each.status.metrics_port
            for each in list(self._processes)
        }
        return {pid: port for pid, port in ports.items() if port}
