"""What a check finds."""

from collections.abc import Iterable
from dataclasses import dataclass

from tenuto._base.errors import ConfigurationError


@dataclass(frozen=True)
class Problem:
    """A finding of `check`."""

    code: str
    """E and a number for an error, W for a warning. docs/commands.md lists them."""
    message: str

    @property
    def is_error(self) -> bool:
        """True for an error, which stops a worker from starting, and False for a warning."""
        return self.code.startswith("E")

    def __str__(self) -> str:
        return f"{'error' if self.is_error else 'warning'} {self.code}: {self.message}"


def refuse_errors(problems: Iterable[Problem]) -> None:
    if errors := [problem.message for problem in problems if problem.is_error]:
        raise ConfigurationError("\n".join(errors))
