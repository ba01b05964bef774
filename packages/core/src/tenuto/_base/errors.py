"""Tenuto's exceptions."""

from collections.abc import Iterable
from difflib import get_close_matches


class TenutoError(Exception):
    """The base of every error that Tenuto raises."""


class ConfigurationError(TenutoError):
    """The settings, the definitions or their wiring are wrong."""


class UnknownNameError(TenutoError):
    """The app defines no workflow, handler or queue with that name. Nothing was sent."""


class _WorkflowError(TenutoError):
    def __init__(self, message: str, workflow_id: str | None = None) -> None:
        super().__init__(message)
        self.workflow_id = workflow_id


class UnavailableError(_WorkflowError):
    """Temporal did not answer. The call may or may not have taken effect."""


class WaitTimeoutError(_WorkflowError):
    """The wait for a result timed out. The workflow keeps running."""


class WorkflowNotFoundError(_WorkflowError):
    """No workflow has that id, or it has closed and the call needs an open one."""


class PayloadTooLargeError(TenutoError):
    """A value takes `size` bytes where `limit` are allowed."""

    def __init__(self, what: str, size: int, limit: int) -> None:
        super().__init__(what, size, limit)
        self.size = size
        self.limit = limit

    def __str__(self) -> str:
        return (
            f"{self.args[0]} takes {self.size:,} bytes, over the limit of {self.limit:,}. "
            "Store the data elsewhere and pass its key."
        )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    by_folded = {option.casefold(): option for option in sorted(known)}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Known: {', '.join(by_folded.values()) or 'none'}."


for _error in (TenutoError, *TenutoError.__subclasses__(), *_WorkflowError.__subclasses__()):
    _error.__module__ = "tenuto"  # Tracebacks show the name to catch.
