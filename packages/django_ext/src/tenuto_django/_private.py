"""Every use of Django's private names."""

from typing import Any


def has_own_transaction(connection: Any) -> bool:
    """Whether an atomic block is open, other than those that wrap a test."""
    return any(not block._from_testcase for block in connection.atomic_blocks)


def set_return_value(task_result: object, value: object) -> None:
    """As Django's own task backends do."""
    object.__setattr__(task_result, "_return_value", value)
