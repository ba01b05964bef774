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
        """Whether the value needs the event loop. Asked per attempt, as a test may override it."""

    @abstractmethod
    def get(self, attempt: Lifetime) -> Any:
        """Resolve the value on the thread of a `def` activity."""

    @abstractmethod
    async def aget(self, attempt: Lifetime) -> Any:
        """Resolve the value on the worker's event loop."""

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
        """The parameter's dependency, or None for another source's marker. A bad marker raises."""


class Resolver(ABC):
    @abstractmethod
    def resolve(self, parameter: Parameter) -> Dependency:
        """Find the parameter's dependency in the first source that has one."""
