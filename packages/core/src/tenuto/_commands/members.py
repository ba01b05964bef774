"""A supervised worker: reporting its status, and retiring at its limits."""

import json
import logging
import os
import signal
import socket
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread
from typing import NamedTuple, Self

import psutil
from pydantic import ByteSize

from tenuto._base.observers import observers
from tenuto._commands.losses import Witness
from tenuto._worker.group import WorkerGroup

logger = logging.getLogger("tenuto.worker")

LINK = "TENUTO_SUPERVISOR_SOCKET"
STOP, CANCEL = b"s", b"c"
_TELL_EVERY = 0.1
_WEIGH_EVERY = 1


class Status(NamedTuple):
    """What a worker tells its supervisor, as one line of JSON."""

    live: bool = True
    ready: bool = False
    is_retiring: bool = False
    metrics_port: int | None = None


def is_a_pool(arguments: Namespace) -> bool:
    return bool(arguments.processes or arguments.max_activities or arguments.max_memory)


class Member:
    def __init__(self, link: socket.socket, arguments: Namespace) -> None:
        self._link, self._sending = link, Lock()
        self._is_in_a_pool = is_a_pool(arguments)
        self._most_attempts: int | None = arguments.max_activities
        self._most_bytes: int | None = arguments.max_memory
        self._weighed_at = 0.0
        self._is_retiring = False
        self.metrics_port: int | None = None

    @classmethod
    def of_this_process(cls, arguments: Namespace) -> Self | None:
        if (number := os.environ.pop(LINK, None)) is None:
            return None
        link = socket.socket(fileno=int(number))
        link.set_inheritable(False)
        return cls(link, arguments)

    def serve(
        self,
        group: WorkerGroup,
        *,
        stop: Callable[[], None],
        cancel: Callable[[], None],
        retire: Callable[[], None],
    ) -> None:
        """Talk to the supervisor on threads, which go on while an activity blocks the loop."""

        def listen() -> None:
            with suppress(OSError):
                while order := self._link.recv(1):
                    {STOP: stop, CANCEL: cancel}[order]()
            # The supervisor has been killed. A pool's workers die with it.
            os.kill(os.getpid(), signal.SIGKILL) if self._is_in_a_pool else stop()

        def tell() -> None:
            while True:
                if not self._is_retiring and (why := self._limit_passed(group)):
                    logger.info(
                        "Process %d %s. It finishes its work, and is replaced.", os.getpid(), why
                    )
                    self._is_retiring = True
                    retire()
                self._send(Status(*group.health, self._is_retiring, self.metrics_port))
                time.sleep(_TELL_EVERY)

        observers.append(Witness(self._send))
        for work in (listen, tell):
            Thread(target=work, name="tenuto-member", daemon=True).start()

    def _send(self, message: object) -> None:
        with self._sending, suppress(OSError):
            self._link.sendall(json.dumps(message).encode() + b"\n")

    def _limit_passed(self, group: WorkerGroup) -> str | None:
        begun = group.attempts_begun
        if self._most_attempts and begun >= self._most_attempts:
            return f"has taken {begun:,} attempts"
        # Wait for one attempt, or a worker that starts too large would be replaced for ever.
        if self._most_bytes and begun and time.monotonic() - self._weighed_at > _WEIGH_EVERY:
            self._weighed_at = time.monotonic()
            if (used := _memory()) > self._most_bytes:
                return f"uses {ByteSize(used).human_readable()}"
        return None


def _memory() -> int:
    """This process's memory, and what its children don't share with it."""
    own = psutil.Process()
    used = own.memory_info().rss
    for child in own.children(recursive=True):
        with suppress(psutil.Error):
            used += child.memory_full_info().uss
    return int(used)
