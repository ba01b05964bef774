"""Getting what a child says out at once, since it may be killed at any moment."""

import io
import logging
import sys
from collections.abc import Iterable
from logging.handlers import BufferingHandler, MemoryHandler, QueueHandler, QueueListener


def unbuffer(inherited: Iterable[object]) -> list[logging.Handler]:
    """Return the handlers that still gather records, and are to be flushed after each attempt."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # `isinstance` would wake every lazy object.
    found = [each for each in inherited if issubclass(type(each), logging.Handler | QueueListener)]
    listeners = {id(each.queue): each for each in found if isinstance(each, QueueListener)}
    for each in found:
        if isinstance(each, QueueHandler) and id(each.queue) in listeners:
            # A fork has none of the worker's threads, so nothing reads this queue.
            each.enqueue = listeners[id(each.queue)].handle  # type: ignore[method-assign]
        if isinstance(each, BufferingHandler):
            each.buffer = []  # The worker has these records too.
        if isinstance(each, MemoryHandler):
            each.capacity = 1
    return [each for each in found if isinstance(each, BufferingHandler)]
