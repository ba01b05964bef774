"""dependency-injector's `Provide[...]`. This is the one module that uses its unexported names."""

import functools
import inspect
from collections.abc import Iterator
from contextlib import nullcontext
from inspect import Parameter
from typing import Any

from dependency_injector import containers, providers, wiring
from dependency_injector.wiring import ProvidersMap

from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Function
from tenuto._base.problems import Problem
from tenuto._definitions.signatures import marker_of
from tenuto._injection.dependencies import Dependency, Resolver, Source
from tenuto._injection.lifetime import Lifetime, attempt_lifetime
from tenuto._injection.provider_graph import Provider, check_graph, hands_over, is_async, reached

_markers: Any = wiring  # Its stubs declare the marker classes as instances.


class ContainerSource(Source):
    def __init__(self, container: containers.Container) -> None:
        self._container = container
        # Calling `marker.provider` itself would use the class's providers, not the app's.
        self._map = ProvidersMap(container)

    def dependency(self, parameter: Parameter, wiring: Resolver) -> Dependency | None:
        marker = marker_of(parameter)
        if closing := isinstance(marker, _markers.Closing):
            marker = marker.provider
        if not isinstance(marker, _markers.Provide | _markers.Provider):
            return None
        provider = self._map.resolve_provider(marker.provider, marker.modifier)
        if not isinstance(provider, providers.Provider):
            wanted = repr(marker.provider) if isinstance(marker.provider, str) else "its marker"
            raise ConfigurationError(
                f"the container has no provider for {wanted}. Check the name, and that the "
                "container setting is an instance of the class that the marker names."
            )
        if isinstance(marker, _markers.Provider) and not hands_over(provider):
            provider = provider.provider
        return _Provided(provider, self._container, closing=closing)


class _Provided(Dependency):
    def __init__(
        self, provider: Provider, container: containers.Container, *, closing: bool
    ) -> None:
        self._provider = provider
        self._container = container
        self._closing = closing

    def needs_loop(self, attempt: Lifetime) -> bool:
        return any(map(is_async, reached(self._provider, hands_over)))

    def get(self, attempt: Lifetime) -> Any:
        for provider in reached(self._provider):  # Again, for overrides made since the start.
            _close_with_the_attempt(provider)
        return self._provider()

    async def aget(self, attempt: Lifetime) -> Any:
        return await _awaited(self.get(attempt))

    def problems(self, *, threaded: bool) -> Iterator[Problem]:
        yield from check_graph(self._provider, threaded=threaded, name=self._name)
        resources = [p for p in reached(self._provider) if isinstance(p, providers.BaseResource)]
        if self._closing and resources and all(type(p) is providers.Resource for p in resources):
            yield Problem(
                "E018",
                f"Closing[...] on {self._name(resources[-1])}, a Resource that all attempts share. "
                "For one per attempt, use ContextLocalResource.",
            )

    def unwrap(self, function: Function) -> Function:
        # Under Closing[...], @inject would shut down the Resources that other attempts are using.
        plain: Function = inspect.unwrap(function, stop=lambda each: not wiring._is_patched(each))
        return plain

    async def prepare(self, worker: Lifetime) -> None:
        provider: Provider
        for provider in self._container.traverse():
            _close_with_the_attempt(provider)
        # Open resources now, so that threads don't race to. The app closes those that it opened.
        for provider in reached(self._provider):
            if isinstance(provider, providers.Resource) and not provider.initialized:
                await _awaited(provider.init())
                worker.on_loop.push_async_callback(_shut_down, provider)

    def _name(self, provider: Provider) -> str:
        if isinstance(provider, providers.ConfigurationOption):
            return provider.get_name()
        return next((name for name, p in _named(self._container) if p is provider), repr(provider))


def _named(container: Any, prefix: str = "") -> Iterator[tuple[str, Provider]]:
    for name, provider in container.providers.items():
        yield prefix + name, provider
        if isinstance(provider, providers.Container | providers.DependenciesContainer):
            yield from _named(provider, f"{prefix}{name}.")


async def _awaited(value: object) -> object:
    return await value if inspect.isawaitable(value) and not hasattr(value, "__aenter__") else value


async def _shut_down(resource: providers.Resource[object]) -> None:
    await _awaited(resource.shutdown())


def _close_with_the_attempt(provider: Provider) -> None:
    """Have an attempt close the resource, since the library's `shutdown` can't pass an exception.

    Outside of an attempt the provider works as before.
    """
    if not isinstance(provider, providers.ContextLocalResource):
        return
    make: Function | None = provider.provides
    if make is None or getattr(make, "closed_by_attempt", False):
        return

    @functools.wraps(make, updated=())
    def adopted(*args: object, **kwargs: object) -> object:
        made, attempt = make(*args, **kwargs), attempt_lifetime.get()
        if attempt is None:
            return made
        if hasattr(made, "__enter__"):
            return nullcontext(attempt.enter(made))
        if inspect.isawaitable(made) or hasattr(made, "__aenter__"):
            return _adopt_async(made, attempt)
        return made

    adopted.closed_by_attempt = True  # type: ignore[attr-defined]
    provider.set_provides(adopted)


async def _adopt_async(made: Any, attempt: Lifetime) -> Any:
    made = await _awaited(made)
    if hasattr(made, "__aenter__"):
        return nullcontext(await attempt.aenter(made))
    return nullcontext(attempt.enter(made) if hasattr(made, "__enter__") else made)
