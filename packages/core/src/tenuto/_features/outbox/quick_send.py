"""Sending rows right after their commit, from the process that has written them."""

import atexit
import os
import threading

from tenuto._app.connection import Connection
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.stores import Store
from tenuto._features.outbox.agenda import BATCH
from tenuto._features.outbox.background import POLL_SECONDS, Complaints, table_of
from tenuto._features.outbox.groups import Group, Reminders
from tenuto._features.outbox.relay import Relay

_IDLE_SECONDS = 30
_EXIT_SECONDS = 2
# Past this many ids, the quick send leaves the rest to the relays.
_MOST_PENDING = 10_000


class _QuickSender:
    """Sends rows after their commit, on a thread that ends when it has been idle a while."""

    def __init__(self, connection: Connection, store: Store) -> None:
        self._connection = connection
        self._store = store
        self._pending: dict[str, None] = {}
        self._reminders = Reminders()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._is_closing = False
        self._complaints = Complaints()

    def add(self, workflow_id: str) -> None:
        with self._changed:
            if len(self._pending) < _MOST_PENDING:
                self._pending[workflow_id] = None
            self._wake()

    def remind(self, group: Group, seconds: float, jobs: int) -> None:
        with self._changed:
            if len(self._reminders) < _MOST_PENDING and self._reminders.add(group, seconds, jobs):
                self._wake()

    def _wake(self) -> None:
        if self._thread is None:
            self._thread = self._start()
        self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closing, thread = True, self._thread
            self._changed.notify()
        if thread:
            thread.join(_EXIT_SECONDS)

    def _start(self) -> threading.Thread:
        """Wait until it has its own threads, which Python 3.12 refuses once the program ends."""
        is_ready = threading.Event()
        thread = threading.Thread(
            target=self._run, args=(is_ready,), name="tenuto-outbox", daemon=True
        )
        thread.start()
        is_ready.wait(_EXIT_SECONDS)
        return thread

    def _run(self, is_ready: threading.Event) -> None:
        with connect_with_deadline(self._store) as execute:
            is_ready.set()
            relay = Relay(self._connection, table_of(self._connection, self._store, execute))
            moving: set[str] = set()
            while moving or self._wait_for_work():
                ids, groups = self._take()
                try:
                    batches = [self._gather(relay, group) for group in groups]
                    moving = relay.send({*moving, *ids, *filter(None, batches)})
                except Exception as error:
                    moving = set()
                    self._complaints.report(self._store, error)

    def _gather(self, relay: Relay, group: Group) -> str | None:
        batch, left, due_in = relay.gatherer.gather(group.id)
        if left and (batch or due_in):
            self.remind(group, due_in, left)
        return batch

    def _wait_for_work(self) -> bool:
        """Returns False if the thread is to end. Workers see to a batch that is not due soon."""
        with self._changed:
            is_idle = False
            while not self._pending and (seconds := self._reminders.seconds_left):
                if (is_idle and not self._reminders) or (
                    self._is_closing and seconds > POLL_SECONDS
                ):
                    self._thread = None
                    return False
                is_idle = not self._changed.wait(min(seconds, _IDLE_SECONDS))
            return True

    def _take(self) -> tuple[list[str], list[Group]]:
        with self._changed:
            taken = list(self._pending)[:BATCH]
            for workflow_id in taken:
                del self._pending[workflow_id]
            return taken, self._reminders.take_due()


_senders: dict[tuple[int, Connection, str], _QuickSender] = {}


def send_soon(connection: Connection, store: Store, what: str | Group, wait: float = 0) -> None:
    """Send the rows of a workflow id at once, or a group's jobs within that many seconds."""
    key = (os.getpid(), connection, store.name)
    sender = _senders.get(key) or _senders.setdefault(key, _QuickSender(connection, store))
    if isinstance(what, Group):
        sender.remind(what, wait, 1)
    else:
        sender.add(what)


@atexit.register
def finish_sending() -> None:
    """Give a short program's last requests a moment. The relays send what is left."""
    for key in [key for key in _senders if key[0] == os.getpid()]:
        _senders.pop(key).close()
