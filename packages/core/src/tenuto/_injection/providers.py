"""Dependencies that are functions, as FastAPI's and Litestar's are.

A framework's own solver needs a request, and would scatter a `def` activity's dependencies over
other threads. So a framework says only which function provides a parameter.
"""

import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from inspect import Parameter

from tenuto._base.generics import Function, Hint, T
from tenuto._base.off_the_loop import off_the_loop
from tenuto._base.problems import Problem
from tenuto._definitions.signatures import annotation_parts, is_marker, marker_of, signature_of
from tenuto._injection.dependencies import Dependency, Resolver, Source
from tenuto._injection.lifetime import Lifetime


@dataclass(frozen=True)
class Need:
    """A parameter that the worker has to fill."""

    name: str
    type: Hint
    """The parameter's annotation, without `Annotated`."""
    metadata: tuple[object, ...]
    """The parameter's `Annotated` metadata."""
    default: object
    """The parameter's default, or `inspect.Parameter.empty`."""
    marker: object
    """The parameter's injection marker, such as `tenuto.INJECTED` or a `Depends`, or None."""
    owner: Function | None
    """The provider that has this parameter, or None if the activity does."""


@dataclass(frozen=True)
class Provider:
    """A function that makes a dependency. It may be async, and it may `yield` to clean up."""

    call: Function
    is_cached: bool = True
    """Whether the value is made once for each attempt, and shared within it."""
    is_for_the_worker: bool = False
    """Whether one value lasts as long as the worker."""


class Providers:
    """The part of a `Framework` that knows its dependencies."""

    def provider_for(self, need: Need) -> Provider | None:
        """The provider for a parameter, or None. May raise ConfigurationError to say why not."""
        return None

    def overrides(self) -> Mapping[Function, Function]:
        """The current replacements for providers' functions. Called for each attempt."""
        return {}

    async def call_on_a_thread(self, work: Callable[[], T]) -> T:
        """Run a blocking provider for an `async def` activity."""
        # No pool: providers that wait for a connection could starve the one that releases it.
        thread = ThreadPoolExecutor(1)
        try:
            return await asyncio.wrap_future(thread.submit(contextvars.copy_context().run, work))
        finally:
            thread.shutdown(wait=False)


class ProviderSource(Source):
    def __init__(self, providers: Providers) -> None:
        self.providers = providers
        self.worker: Lifetime | None = None

    def dependency(
        self, parameter: Parameter, wiring: Resolver, owner: Function | None = None
    ) -> Dependency | None:
        kind, *metadata = annotation_parts(parameter)
        need = Need(
            parameter.name, kind, tuple(metadata), parameter.default, marker_of(parameter), owner
        )
        provider = self.providers.provider_for(need)
        if provider and is_marker(provider.call):  # Depends(Provide[...])
            return wiring.resolve(parameter.replace(default=provider.call))
        return _Provided(provider, self, wiring) if provider else None


class _Provided(Dependency):
    def __init__(self, provider: Provider, source: ProviderSource, wiring: Resolver) -> None:
        self._provider = provider
        self._source = source
        self._wiring = wiring
        self._wired: tuple[Function, dict[str, Dependency]] | None = None

    def needs_loop(self, attempt: Lifetime) -> bool:
        call, needs = self._current()
        return (
            self._provider.is_for_the_worker
            or _is(inspect.iscoroutinefunction, call)
            or _is(inspect.isasyncgenfunction, call)
            or any(need.needs_loop(attempt) for need in needs.values())
        )

    def get(self, attempt: Lifetime) -> object:
        if self._is_cached_in(attempt):
            return attempt.values[self._provider.call]
        call, needs = self._current()
        arguments = {name: need.get(attempt) for name, need in needs.items()}
        if _is(inspect.isgeneratorfunction, call):
            return self._keep(attempt, attempt.enter(contextmanager(call)(**arguments)))
        return self._keep(attempt, call(**arguments))

    async def aget(self, attempt: Lifetime) -> object:
        lifetime = (self._provider.is_for_the_worker and self._source.worker) or attempt
        if self._is_cached_in(lifetime):
            return lifetime.values[self._provider.call]
        call, needs = self._current()
        arguments = {name: await need.aget(lifetime) for name, need in needs.items()}
        on_a_thread = self._source.providers.call_on_a_thread
        if _is(inspect.isasyncgenfunction, call):
            value = await lifetime.aenter(asynccontextmanager(call)(**arguments))
        elif _is(inspect.isgeneratorfunction, call):
            manager = contextmanager(call)(**arguments)
            value = await lifetime.aenter(off_the_loop(manager, on_a_thread))
        elif _is(inspect.iscoroutinefunction, call):
            value = await call(**arguments)
        else:
            value = await on_a_thread(functools.partial(call, **arguments))
        return self._keep(lifetime, value)

    def problems(self, *, threaded: bool) -> Iterator[Problem]:
        for need in self._current()[1].values():
            yield from need.problems(threaded=threaded)

    async def prepare(self, worker: Lifetime) -> None:
        self._source.worker = worker
        for need in self._current()[1].values():
            await need.prepare(worker)
        if self._provider.is_for_the_worker:
            await self.aget(worker)

    def _is_cached_in(self, lifetime: Lifetime) -> bool:
        return self._provider.is_cached and self._provider.call in lifetime.values

    def _keep(self, lifetime: Lifetime, value: object) -> object:
        lifetime.values.setdefault(self._provider.call, value)
        return value

    def _current(self) -> tuple[Function, dict[str, Dependency]]:
        """The provider's function, or its override, and that function's dependencies."""
        declared = self._provider.call
        call = self._source.providers.overrides().get(declared, declared)
        wired = self._wired
        if wired is None or wired[0] is not call:
            wired = self._wired = call, dict(self._needs_of(call))
        return wired

    def _needs_of(self, call: Function) -> Iterator[tuple[str, Dependency]]:
        try:
            signature = inspect.signature(call, eval_str=True)
        except NameError:  # A type that is imported for type checkers only, which FastAPI allows.
            signature = signature_of(call)
        for name, parameter in signature.parameters.items():
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                continue
            if marker_of(parameter) is not None:
                yield name, self._wiring.resolve(parameter)
            elif dependency := self._source.dependency(parameter, self._wiring, call):
                yield name, dependency


def _is(kind: Callable[[object], bool], call: Function) -> bool:
    while isinstance(call, functools.partial):
        call = call.func
    if isinstance(call, type):
        return False
    return any(kind(each) or kind(inspect.unwrap(each)) for each in (call, type(call).__call__))
