"""Every use of Django's private names."""

import functools
import sys
from collections.abc import Callable
from typing import Any


def has_own_transaction(connection: Any) -> bool:
    """Whether an atomic block is open, other than those that wrap a test."""
    return any(not block._from_testcase for block in connection.atomic_blocks)


def on_own_commit(connection: Any, callback: Callable[[], None]) -> None:
    """Like `on_commit`, but inside a test's transaction the app's outermost block is the commit."""
    if not any(block._from_testcase for block in connection.atomic_blocks):
        connection.on_commit(callback)
        return
    if not isinstance(connection.savepoint_commit, _Releasing):
        connection.savepoint_commit = _Releasing(connection)
    connection.on_commit(_Due(callback))  # Django forgets it if its savepoint is rolled back.
    connection.savepoint_commit.run_due()


def mark_until_the_end(connection: Any, mark: Callable[[], None]) -> None:
    """Add a mark to the commit's callbacks, where a rollback to an earlier savepoint removes it."""
    if connection.in_atomic_block:
        on_own_commit(connection, mark)
    else:  # The app commits by hand.
        connection.run_on_commit.append((set(), mark, False))
    connection.run_commit_hooks_on_set_autocommit_on = False


def is_marked(connection: Any, mark: Callable[[], None]) -> bool:
    has_committed = connection.run_commit_hooks_on_set_autocommit_on
    waiting = (getattr(entry[1], "func", entry[1]) for entry in connection.run_on_commit)
    return not has_committed and mark in waiting


class _Due(functools.partial[None]):
    pass


class _Releasing:
    """Takes the place of one connection's `savepoint_commit`."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._release = connection.savepoint_commit

    def __call__(self, name: str) -> None:
        self._release(name)
        self.run_due()

    def run_due(self) -> None:
        blocks, waiting = self._connection.atomic_blocks, self._connection.run_on_commit
        if not any(block.savepoint and not block._from_testcase for block in blocks):
            due = [entry[1] for entry in waiting if isinstance(entry[1], _Due)]
            waiting[:] = [entry for entry in waiting if entry[1] not in due]
            for callback in due:
                callback()


def is_running_tests() -> bool:
    """Whether a runner has called `setup_test_environment`."""
    utils = sys.modules.get("django.test.utils")
    return bool(utils and hasattr(utils._TestState, "saved_data"))


def forget_pools(connection: Any) -> None:
    getattr(connection, "_connection_pools", {}).clear()


def set_return_value(task_result: object, value: object) -> None:
    """Give a task's result its value, as Django's own task backends do."""
    object.__setattr__(task_result, "_return_value", value)
