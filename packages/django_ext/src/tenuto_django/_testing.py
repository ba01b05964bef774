"""Letting activities see a test's uncommitted rows.

They run on other threads, so they borrow the test's own database connection, and take turns on
it. Each turn is a savepoint, so that one's rollback can't erase another's work.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from django.db import connections

from tenuto import ConfigurationError

_TURN_SECONDS = 5


@contextmanager
def sharing_the_tests_databases() -> Iterator[Callable[[], ExitStack]]:
    """Yield a function that lends a thread the test's connections, until its stack is closed."""

    def borrow() -> ExitStack:
        stack = ExitStack()
        for each in shared:
            stack.enter_context(each.borrowed())
        return stack

    with ExitStack() as lending:
        shared = [
            lending.enter_context(_Shared(connection).lent())
            for connection in connections.all(initialized_only=True)
            if connection.connection is not None
            and (connection.in_atomic_block or getattr(connection, "is_in_memory_db", bool)())
        ]
        yield borrow


class _Shared:
    def __init__(self, original: Any) -> None:
        self._original = original
        self._turn = threading.Lock()
        self._tests_depth = 0
        self._is_counted = original.force_debug_cursor

    @contextmanager
    def lent(self) -> Iterator["_Shared"]:
        """Share the connection, with the test taking a turn for each statement or atomic block."""
        original = self._original
        set_autocommit = original.set_autocommit
        savepoint, release = original.savepoint, original.savepoint_commit

        def begin_or_end(autocommit: bool, **options: object) -> None:
            self._step(0 if autocommit else 1)
            set_autocommit(autocommit, **options)
            self._step(-1 if autocommit else 0)

        def open_savepoint() -> object:
            self._step(1)
            return savepoint()

        def close_savepoint(name: str) -> None:
            release(name)
            self._step(-1)

        def statement(execute: Callable[..., object], *details: object) -> object:
            self._step(1)
            try:
                return execute(*details)
            finally:
                self._step(-1)

        hooks: dict[str, Any] = {
            "set_autocommit": begin_or_end,
            "savepoint": open_savepoint,
            "savepoint_commit": close_savepoint,
        }
        with patch.multiple(original, **hooks), original.execute_wrapper(statement):
            yield self

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Lend this thread the test's connection for the alias.

        The first statement takes a turn.
        """
        alias, raw = self._original.alias, self._original.connection
        own, stand = connections[alias], self._original.copy()
        stand.connection, stand.in_atomic_block, stand.autocommit = raw, True, False
        stand.close = lambda: None
        if self._is_counted:  # So that assertNumQueries sees an inline job's queries.
            stand.queries_log, stand.force_debug_cursor = self._original.queries_log, True
        has_turn = False

        def statement(execute: Callable[..., object], *details: object) -> object:
            nonlocal has_turn
            if not has_turn:
                self._take_turn()
                has_turn = True
                raw.cursor().execute("SAVEPOINT tenuto_turn")
            return execute(*details)

        connections[alias] = stand
        try:
            with stand.execute_wrapper(statement):
                yield
                while stand.run_on_commit:
                    stand.run_on_commit.pop(0)[1]()
        finally:
            connections[alias] = own
            if has_turn:
                try:
                    _end_turn(raw, broken=stand.needs_rollback)
                finally:
                    self._turn.release()

    def _step(self, change: int) -> None:
        if self._tests_depth == 0 and change > 0:
            self._take_turn()
        elif self._tests_depth == 1 and change < 0:
            self._turn.release()
        self._tests_depth = max(self._tests_depth + change, 0)

    def _take_turn(self) -> None:
        if not self._turn.acquire(timeout=_TURN_SECONDS):
            raise ConfigurationError(
                "Under `db` and TestCase, the test and its activities take turns on one database "
                f"connection, and one has waited {_TURN_SECONDS} s for another. This test needs "
                "transactional_db, or TransactionTestCase, on PostgreSQL or a SQLite file."
            )


def _end_turn(raw: Any, *, broken: bool) -> None:
    """Release the turn's savepoint. As with autocommit, only a database error undoes its writes."""
    status = getattr(getattr(raw, "info", None), "transaction_status", None)
    if broken or status == 3:  # PostgreSQL's "in a failed transaction".
        raw.cursor().execute("ROLLBACK TO SAVEPOINT tenuto_turn")
    raw.cursor().execute("RELEASE SAVEPOINT tenuto_turn")
