"""A copy of the worker from before it had threads or connections, which forks its children.

A fork of the running worker would inherit locks that no thread will release, and a new interpreter
would have to import the app again, which takes seconds and can't be done for every entry point.
"""

import contextvars
import ctypes
import gc
import os
import selectors
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

_PR_SET_PDEATHSIG = 1


class ForkServer:
    """Forks children. It and they end when this process does, however that comes about."""

    def __init__(self, prepare: Callable[[], None], serve: Callable[[socket.socket], None]) -> None:
        """`prepare` runs once in the server, and `serve` in each child."""
        self._orders, theirs = socket.socketpair()
        worker = os.getpid()

        def become_the_server() -> None:
            _leave_the_worker(keep=theirs)
            prepare()
            _Server(theirs, worker, serve).run()

        with theirs:
            self._pid = _fork(become_the_server)

    @property
    def is_alive(self) -> bool:
        try:
            return bool(self._orders.recv(1, socket.MSG_DONTWAIT))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def fork(self) -> tuple[socket.socket, socket.socket]:
        """The new child's socket, and its leash. Shut that to kill it, and read its exit code."""
        (work, for_the_child), (leash, for_the_server) = socket.socketpair(), socket.socketpair()
        with for_the_child, for_the_server:
            ends = [for_the_child.fileno(), for_the_server.fileno()]
            socket.send_fds(self._orders, [b"+"], ends)
        return work, leash

    def close(self) -> None:
        with self._orders, suppress(OSError):
            self._orders.shutdown(socket.SHUT_RDWR)
            os.waitpid(self._pid, 0)


class _Server:
    def __init__(
        self, orders: socket.socket, worker: int, serve: Callable[[socket.socket], None]
    ) -> None:
        self._orders, self._worker, self._serve = orders, worker, serve
        self._watched = selectors.PollSelector()
        self._watched.register(orders, selectors.EVENT_READ)
        self._children: dict[socket.socket, int] = {}

    def run(self) -> None:
        try:
            # Another fork of the worker may hold its end of the socket open.
            while os.getppid() == self._worker:
                for key, _ in self._watched.select(timeout=0.5):
                    if key.data:
                        self._end(key.data)
                    elif ends := socket.recv_fds(self._orders, 1, 2)[1]:
                        self._begin(*(socket.socket(fileno=each) for each in ends))
                    else:
                        return
        finally:
            for leash in list(self._children):
                self._end(leash)

    def _begin(self, work: socket.socket, leash: socket.socket) -> None:
        def become_a_child() -> None:
            os.setpgid(0, 0)
            if sys.platform == "linux":  # In case the server is killed too.
                ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            for each in (self._orders, leash, *self._children):
                each.close()
            # The worker learns of a crash when this closes, so nothing else may hold it.
            work.set_inheritable(False)
            os.register_at_fork(after_in_child=work.close)
            os.register_at_fork(after_in_child=_hear_signals_again)
            self._serve(work)

        with work:
            try:
                pid = self._children[leash] = _fork(become_a_child)
            except OSError:  # Out of memory or of processes. That fails only its attempt.
                leash.close()
                return
        with suppress(OSError):
            os.setpgid(pid, pid)
        self._watched.register(leash, selectors.EVENT_READ, leash)

    def _end(self, leash: socket.socket) -> None:
        pid = self._children.pop(leash)
        self._watched.unregister(leash)
        descendants = psutil.Process(pid).children(recursive=True)  # Some may have left its group.
        for kill in (os.killpg, os.kill):
            with suppress(OSError):
                kill(pid, signal.SIGKILL)
        for each in descendants:
            with suppress(psutil.Error):
                each.kill()
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with leash, suppress(OSError):
            leash.sendall(b"%d" % code)


def _fork(run: Callable[[], None]) -> int:
    _flush()
    return os.fork() or _run_and_exit(run)


def _run_and_exit(run: Callable[[], None]) -> NoReturn:
    """The stack above belongs to the parent, so nothing may return or be raised into it."""
    try:
        contextvars.Context().run(run)
        _flush()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _leave_the_worker(keep: socket.socket) -> None:
    os.setpgid(0, 0)  # So that it outlasts a signal to the worker's group, and can clear up.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in (signal.SIGINT, signal.SIGTERM):  # The worker decides when its children end.
        signal.signal(number, lambda *_: None)
    gc.freeze()  # What the worker has opened is not for this process to close.
    _disconnect(but={0, 1, 2, keep.fileno()})


def _hear_signals_again() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _disconnect(but: set[int]) -> None:
    """Whatever library holds a connection of the worker's finds it dead, and can't write to it."""
    sockets = {int(each.name) for each in Path("/dev/fd").iterdir() if each.is_socket()} - but
    dead = os.open(os.devnull, os.O_RDWR)
    # The SDK keeps one wake-up pair for good. No runtime starts unless it can still wait on that.
    silent, _ = (end.detach() for end in socket.socketpair())  # A closed peer would wake it.
    os.set_blocking(silent, False)
    for number in sockets:
        with suppress(OSError), socket.socket(fileno=os.dup(number)) as found:
            if found.type == socket.SOCK_STREAM:
                os.dup2(silent if _wakes_a_loop(found) else dead, number, inheritable=False)
    os.close(dead)


def _wakes_a_loop(found: socket.socket) -> bool:
    """Such a pair never blocks, and has no address at either end."""
    if found.family != socket.AF_UNIX or os.get_blocking(found.fileno()):
        return False
    return not (found.getsockname() or found.getpeername())
