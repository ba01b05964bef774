"""The request or the attempt that the running code belongs to."""

from contextvars import ContextVar

unit_of_work: ContextVar[object] = ContextVar("tenuto_unit_of_work", default=None)
"""The object that the unit's tasks, and the threads that they call on, share."""
