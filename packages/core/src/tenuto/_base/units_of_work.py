"""The request or the attempt that the running code belongs to."""

from contextvars import ContextVar

unit_of_work: ContextVar[object] = ContextVar("tenuto_unit_of_work", default=None)
"""The current request or attempt, shared by its tasks and the threads that they call."""
