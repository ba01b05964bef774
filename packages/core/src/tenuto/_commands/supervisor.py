"""Running the same command again as child processes: for a pool, for `--reload`, or as PID 1."""

import json
import logging
import math
import os
import signal
import socket
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import ExitStack, suppress
from threading import Thread

from tenuto._app.application import Application, Health
from tenuto._base.observers import Ids
from tenuto._base.timings import STALLED_SECONDS
from tenuto._commands import losses, probes
from tenuto._commands.code_changes import changed_files
from tenuto._commands.console import Console
from tenuto._commands.members import CANCEL, LINK, STOP, Status, is_a_pool

logger = logging.getLogger("tenuto.worker")

_SHORTEST_LIFE = 1
"""The least seconds from a worker's start to its replacement's, to slow down a crash loop."""
_GRACE_ON_RELOAD_SECONDS = 2
_TIME_TO_REPORT_SECONDS = 3


class _Process:
    def __init__(self, app: Application, *, is_one_of_many: bool) -> None:
        self._app = app
        self._link, theirs = socket.socketpair()
        environment = {**os.environ, LINK: str(theirs.fileno())}
        theirs.set_inheritable(True)  # Windows has no `pass_fds`.
        with theirs:
            self.popen = subprocess.Popen(
                [sys.executable, *sys.orig_argv[1:]],
                env=environment,
                stdin=subprocess.DEVNULL if is_one_of_many else None,
                close_fds=False,
                start_new_session=True,  # Ctrl-C must reach the worker only once.
            )
        self.began = self._heard_at = time.monotonic()
        self.status: Status | None = None
        self.listening = Thread(target=self._listen, name="tenuto-supervisor", daemon=True)
        self.listening.start()

    @property
    def is_retiring(self) -> bool:
        return bool(self.status and self.status.is_retiring)

    @property
    def health(self) -> Health:
        if self.status is None:
            return Health(live=True, ready=False)
        is_heard = time.monotonic() - self._heard_at < STALLED_SECONDS
        return Health(is_heard and self.status.live, is_heard and self.status.ready)

    @property
    def exit_status(self) -> int:
        """The exit status as a shell reports it, or 0 for a worker stopped during start-up."""
        code = self.popen.returncode
        if code == -signal.SIGTERM and self.status is None:
            return 0
        return code if code >= 0 else 128 - code

    def order(self, what: bytes) -> None:
        with suppress(OSError):
            self._link.sendall(what)
        if self.status is None:  # The worker is still importing the app, and has no work.
            self.popen.terminate()

    def _listen(self) -> None:
        running: dict[int, Ids] = {}
        with suppress(OSError, ValueError), self._link, self._link.makefile() as lines:
            for message in map(json.loads, lines):  # A kill may cut the last line short.
                if isinstance(message, list):
                    self.status, self._heard_at = Status(*message), time.monotonic()
                elif "ids" in message:
                    running[message["key"]] = message["ids"]
                else:
                    del running[message["key"]]
        losses.report(self._app, self.popen.pid, [*running.values()])


class Supervisor:
    """Runs workers as children. Only a pool replaces them, and serves their probes."""

    def __init__(self, app: Application, arguments: Namespace, console: Console) -> None:
        self._app, self._arguments, self._console = app, arguments, console
        self._is_a_pool = is_a_pool(arguments)
        self._processes: list[_Process] = []
        self._signals = 0
        self._has_worked = self._waits_for_a_change = False

    @property
    def health(self) -> Health:
        processes = list(self._processes)
        is_live = all(each.health.live for each in processes if not each.is_retiring)
        is_live &= not self._waits_for_a_change
        is_ready = any(each.health.ready for each in processes)
        return Health(is_live, is_live and is_ready and not self._signals)

    def run(self) -> int:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        with ExitStack() as stack:
            if self._is_a_pool and (address := self._arguments.health):
                stack.enter_context(probes.serving_health(address, lambda: self.health))
            if self._is_a_pool and (address := self._arguments.metrics):
                stack.enter_context(probes.serving_merged_metrics(address, self._metrics_ports))
            if self._arguments.dev or self._arguments.reload:
                return self._follow_the_code()
            while not self._signals and (status := self._keep_them_running()) is None:
                time.sleep(0.05)
            return self._stop_them() if self._signals else max(self._stop_them(), status or 0)

    def _on_signal(self, *_: object) -> None:
        self._signals += 1

    def _follow_the_code(self) -> int:
        status = 0
        for path in changed_files():
            if self._signals:
                break
            if path:
                self._console.say(f"{path} changed: reloading the worker.")
                self._stop_them(grace=_GRACE_ON_RELOAD_SECONDS)
                self._processes, self._has_worked, self._waits_for_a_change = [], False, False
            if not self._waits_for_a_change and (ended := self._keep_them_running()) is not None:
                self._waits_for_a_change, status = True, max(ended, self._stop_them())
                self._console.say("The worker has exited. It starts again when the code changes.")
        return status if self._waits_for_a_change else self._stop_them()

    def _keep_them_running(self) -> int | None:
        """Start any missing workers. Return an exit status if restarting them would not help."""
        self._reap_orphans()
        self._has_worked |= any(each.health.ready or each.is_retiring for each in self._processes)
        for each in list(self._processes):
            if (code := each.popen.poll()) is None:
                continue
            if not self._is_a_pool or (not self._has_worked and code > 0):
                each.listening.join(_TIME_TO_REPORT_SECONDS)
                return each.exit_status
            if time.monotonic() - each.began > _SHORTEST_LIFE:
                self._processes.remove(each)
                if not each.is_retiring:
                    logger.error(
                        "Process %d has ended with %d, and is replaced.", each.popen.pid, code
                    )
        missing = (self._arguments.processes or 1) - sum(
            not each.is_retiring for each in self._processes
        )
        self._processes += [
            _Process(self._app, is_one_of_many=self._is_a_pool) for _ in range(missing)
        ]
        return None

    def _stop_them(self, grace: float = math.inf) -> int:
        """Stop the workers. A second signal, or the end of `grace`, cancels their activities."""
        running = [each for each in self._processes if each.popen.poll() is None]
        orders, deadline = [STOP, CANCEL], time.monotonic() + grace
        while any(each.popen.poll() is None for each in running):
            if orders and (orders[0] == STOP or self._signals > 1 or time.monotonic() > deadline):
                order = orders.pop(0)
                for each in running:
                    each.order(order)
            self._reap_orphans()
            time.sleep(0.05)
        return max([0, *(each.exit_status for each in running)])

    def _reap_orphans(self) -> None:
        """Reap PID 1's orphans. A worker doing so would steal its activities' exit statuses."""
        own = {each.popen.pid for each in self._processes}
        with suppress(ChildProcessError):
            while os.getpid() == 1 and (
                ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            ):
                if ended.si_pid in own:
                    return
                os.waitpid(ended.si_pid, 0)

    def _metrics_ports(self) -> dict[int, int]:
        ports = {
            each.popen.pid: each.status and each.status.metrics_port
            for each in list(self._processes)
        }
        return {pid: port for pid, port in ports.items() if port}
