"""The setting `fairness_key`."""

import dataclasses
import hashlib
from collections.abc import Mapping

from temporalio.common import Priority

_LONGEST_KEY_BYTES = 64


def with_fairness(priority: Priority, context: Mapping[str, object], name: str | None) -> Priority:
    """The priority with that context value as its fairness key, unless the caller gave one."""
    value = context.get(name) if name else None
    if value is None or priority.fairness_key:
        return priority
    key = str(value)
    if len(key.encode()) > _LONGEST_KEY_BYTES:  # The server would refuse it.
        key = hashlib.sha256(key.encode()).hexdigest()
    return dataclasses.replace(priority, fairness_key=key)
