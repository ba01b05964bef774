"""Whether a process's workers are alive, and polling."""

from typing import NamedTuple


class Health(NamedTuple):
    live: bool
    """It is running, though it may be waiting for the server. False calls for a restart."""
    ready: bool
    """It is polling, and the server answers."""
