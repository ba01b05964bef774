"""What the worker asks of every kind of container."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from inspect import Parameter
from typing import Any

from tenuto._base.generics import Function
from tenuto._base.problems import Problem
from tenuto._injection.lifetime import Lifetime


class Dependency(ABC):
    """One injected parameter."""

    @abstractmethod
    def needs_loop(self, attempt: Lifetime) -> bool:
        """Asked for each attempt, since a test may have overridden it."""

    @abstractmethod
    def get(self, attempt: Lifetime) -> Any:
        """The value, on the thread of a `def` activity."""

    @abstractmethod
    async def aget(self, attempt: Lifetime) -> Any:
        """The value, on the worker's loop."""

    def problems(self, *, threaded: bool) -> Iterable[Problem]:
        return ()

    def unwrap(self, function: Function) -> Function:
        """The function without the container's own decorator, whose job the worker does."""
        return function

    async def prepare(self, worker: Lifetime) -> None:  # noqa: B027
        """Open what lives as long as the worker."""


class Source(ABC):
    @abstractmethod
    def dependency(self, parameter: Parameter, wiring: "Resolver") -> Dependency | None:
        """The marker's dependency, or None if it is another source's. A wrong one raises."""


class Resolver(ABC):
    @abstractmethod
    def resolve(self, parameter: Parameter) -> Dependency:
        """Ask every source."""
