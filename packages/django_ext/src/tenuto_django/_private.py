"""Every use of Django's private names."""

from typing import Any


def has_own_transaction(connection: Any) -> bool:
    """Whether an atomic block is open, other than those that wrap a test."""
    return any(not block._from_testcase for block in connection.atomic_blocks)
