"""The outbox under test, where a commit may never come."""

import threading

from tenuto._app.connection import Connection
from tenuto._app.framework import Framework
from tenuto._database.stores import Store
from tenuto._features.outbox.background import table_of
from tenuto._features.outbox.relay import Relay
from tenuto._testing.state import KitState

_POLL_SECONDS = 0.05


class KitRelay:
    """The kit's relay, which touches a database only once the test has written to its outbox."""

    def __init__(self, connection: Connection, state: KitState) -> None:
        self._connection = connection
        self._state = state
        self._stores: dict[tuple[Framework, str], Store] = {}
        self._rounds = 0
        self._changed = threading.Condition()
        self._wake = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="tenuto-test-relay", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def watch(self, store: Store, framework: Framework) -> None:
        self._stores[framework, store.name] = store

    def flush(self) -> None:
        """Wait for a full sweep, with a timeout, since the caller may hold a database lock."""
        with self._changed:
            wanted = self._rounds + 2
            while self._stores and self._rounds < wanted:
                self._wake.set()
                if not self._changed.wait(2):
                    return

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_closed:
            self._wake.wait(_POLL_SECONDS)
            self._wake.clear()
            try:
                for (framework, _), store in list(self._stores.items()):
                    self._send(store, framework)
            except Exception as error:
                self._state.fail(error)
            with self._changed:
                self._rounds += 1
                self._changed.notify_all()

    def _send(self, store: Store, framework: Framework) -> None:
        with framework.attempt_scope(), store.connect() as execute:
            table = table_of(self._connection, store, execute)
            Relay(self._connection, table).sweep()
