"""The public protocol for other containers."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from inspect import Parameter
from typing import Any, Protocol, TypeAlias, runtime_checkable

from tenuto._base.errors import ConfigurationError
from tenuto._definitions.signatures import INJECTED, marker_of
from tenuto._injection.dependencies import Dependency, Resolver, Source
from tenuto._injection.lifetime import Lifetime

_Get: TypeAlias = Callable[[Parameter], Any]


@runtime_checkable
class Injector(Protocol):
    """A `container` that fills the parameters whose default is `tenuto.INJECTED`."""

    def provides(self, parameter: Parameter) -> bool:
        """Whether the container can fill the parameter. Called by `check` and at worker start."""

    def attempt(self) -> AbstractContextManager[_Get] | AbstractAsyncContextManager[_Get]:
        """Open one attempt's scope, which gives a function from a parameter to its value."""


class InjectorSource(Source):
    def __init__(self, injector: Injector) -> None:
        self._injector = injector

    def dependency(self, parameter: Parameter, wiring: Resolver) -> Dependency | None:
        if marker_of(parameter) is not INJECTED:
            return None
        if not self._injector.provides(parameter):
            wanted = inspect.formatannotation(parameter.annotation)
            raise ConfigurationError(f"the container does not provide {wanted}.")
        return _Injected(self._injector, parameter)


class _Injected(Dependency):
    def __init__(self, injector: Injector, parameter: Parameter) -> None:
        self._injector = injector
        self._parameter = parameter

    def needs_loop(self, attempt: Lifetime) -> bool:
        return not isinstance(self._scope(attempt), AbstractContextManager)

    def get(self, attempt: Lifetime) -> Any:
        if _Injected not in attempt.values:
            attempt.values[_Injected] = attempt.enter(self._scope(attempt))
        return attempt.values[_Injected](self._parameter)

    async def aget(self, attempt: Lifetime) -> Any:
        scope = self._scope(attempt)
        if _Injected not in attempt.values and isinstance(scope, AbstractAsyncContextManager):
            attempt.values[_Injected] = await attempt.aenter(scope)
        value = self.get(attempt)
        return await value if inspect.iscoroutine(value) else value

    def _scope(self, attempt: Lifetime) -> Any:
        if Injector not in attempt.values:
            attempt.values[Injector] = self._injector.attempt()
        return attempt.values[Injector]
