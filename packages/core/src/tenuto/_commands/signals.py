"""Handling SIGTERM and SIGINT on a thread, since an activity may be blocking the main one."""

import os
import signal
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread

_STOPS = (signal.SIGTERM, signal.SIGINT)
_FROM_PYTHON = 128


@contextmanager
def hearing_signals(on_signal: Callable[[int], None]) -> Iterator[None]:
    """Call `on_signal` on another thread for each stop signal. Enter this on the main thread."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def pass_on(number: int, _: object) -> None:
        writer.send(bytes([number + _FROM_PYTHON]))

    def listen() -> None:
        # Python's handler waits for a blocked main thread, and the app's own use of
        # `add_signal_handler` takes over the wake-up socket. The first of the two to report counts.
        heard: Counter[int] = Counter()
        with reader:
            while data := reader.recv(1):
                heard[data[0]] += 1
                number, other = data[0] % _FROM_PYTHON, data[0] ^ _FROM_PYTHON
                if number in _STOPS and heard[data[0]] > heard[other]:
                    on_signal(number)

    with writer, ExitStack() as stack:
        for number in _STOPS:
            stack.callback(signal.signal, number, signal.signal(number, pass_on))
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        stack.enter_context(_reset_in_children())
        Thread(target=listen, name="tenuto-signals", daemon=True).start()
        yield


@contextmanager
def _reset_in_children() -> Iterator[None]:
    """Reset the handlers in forks, or a terminated `multiprocessing` child stops the worker."""
    workers = {os.getpid()}

    def mask(how: int) -> None:
        if os.getpid() in workers:
            signal.pthread_sigmask(how, _STOPS)

    def reset() -> None:
        if workers:
            workers.clear()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)

    with suppress(AttributeError):  # Windows has no fork.
        os.register_at_fork(
            before=lambda: mask(signal.SIG_BLOCK),
            after_in_parent=lambda: mask(signal.SIG_UNBLOCK),
            after_in_child=reset,
        )
    try:
        yield
    finally:
        workers.clear()
