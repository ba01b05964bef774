"""FastAPI's `Depends` in activities.

FastAPI's own solver needs a request, is private, and would scatter a `def` activity's
dependencies over other threads.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from inspect import Parameter
from typing import Any, TypeAlias

from anyio import CapacityLimiter, to_thread
from fastapi import params

from tenuto import ConfigurationError
from tenuto._definitions.problems import Problem
from tenuto._definitions.signatures import annotation_parts, is_marker, marker_of
from tenuto._injection.dependencies import Dependency, Resolver, Source
from tenuto._injection.lifetime import Lifetime
from tenuto._off_the_loop import off_the_loop

Call: TypeAlias = Callable[..., Any]


class DependsSource(Source):
    def __init__(self, overrides: Callable[[], Mapping[Any, Call]]) -> None:
        self.overrides = overrides
        self.worker: Lifetime | None = None

    def dependency(self, parameter: Parameter, wiring: Resolver) -> Dependency | None:
        marker = marker_of(parameter)
        if not isinstance(marker, params.Depends):
            return None
        call = marker.dependency or annotation_parts(parameter)[0]
        if is_marker(call):  # Depends(Provide[...])
            return wiring.resolve(parameter.replace(default=call))
        return _Depends(call, marker, self, wiring)


class _Depends(Dependency):
    def __init__(
        self, call: Call, marker: params.Depends, source: DependsSource, wiring: Resolver
    ) -> None:
        self._declared = call
        self._use_cache = marker.use_cache
        self._for_the_worker = getattr(marker, "scope", None) == "lifespan"
        self._source = source
        self._wiring = wiring
        self._wired: tuple[Call, dict[str, Dependency]] | None = None

    def needs_loop(self, attempt: Lifetime) -> bool:
        call, needs = self._current()
        is_async = _is(inspect.iscoroutinefunction, call) or _is(inspect.isasyncgenfunction, call)
        return (
            self._for_the_worker or is_async or any(n.needs_loop(attempt) for n in needs.values())
        )

    def get(self, attempt: Lifetime) -> Any:
        if self._use_cache and self._declared in attempt.values:
            return attempt.values[self._declared]
        call, needs = self._current()
        arguments = {name: need.get(attempt) for name, need in needs.items()}
        if _is(inspect.isgeneratorfunction, call):
            return self._keep(attempt, attempt.enter(contextmanager(call)(**arguments)))
        return self._keep(attempt, call(**arguments))

    async def aget(self, attempt: Lifetime) -> Any:
        lifetime = (self._for_the_worker and self._source.worker) or attempt
        if self._use_cache and self._declared in lifetime.values:
            return lifetime.values[self._declared]
        call, needs = self._current()
        arguments = {name: await need.aget(lifetime) for name, need in needs.items()}
        if _is(inspect.isasyncgenfunction, call):
            value = await lifetime.aenter(asynccontextmanager(call)(**arguments))
        elif _is(inspect.isgeneratorfunction, call):
            value = await lifetime.aenter(
                off_the_loop(contextmanager(call)(**arguments), _on_a_thread)
            )
        elif _is(inspect.iscoroutinefunction, call):
            value = await call(**arguments)
        else:
            value = await _on_a_thread(functools.partial(call, **arguments))
        return self._keep(lifetime, value)

    def problems(self, *, threaded: bool) -> Iterator[Problem]:
        for need in self._current()[1].values():
            yield from need.problems(threaded=threaded)

    async def prepare(self, worker: Lifetime) -> None:
        self._source.worker = worker
        for need in self._current()[1].values():
            await need.prepare(worker)
        if self._for_the_worker:
            await self.aget(worker)

    def _keep(self, lifetime: Lifetime, value: Any) -> Any:
        lifetime.values.setdefault(self._declared, value)
        return value

    def _current(self) -> tuple[Call, dict[str, Dependency]]:
        """The function that stands for it now, and what that one needs."""
        call = self._source.overrides().get(self._declared, self._declared)
        wired = self._wired
        if wired is None or wired[0] is not call:
            wired = self._wired = call, dict(self._needs_of(call))
        return wired

    def _needs_of(self, call: Call) -> Iterator[tuple[str, Dependency]]:
        try:
            signature = inspect.signature(call, eval_str=True)
        except NameError:  # A type that is imported for type checkers only, which FastAPI allows.
            signature = inspect.signature(call)
        for name, parameter in signature.parameters.items():
            if marker_of(parameter) is not None:
                yield name, self._wiring.resolve(parameter)
            elif _comes_from_the_request(parameter):
                label = getattr(call, "__qualname__", type(call).__name__)
                raise ConfigurationError(
                    f"the dependency {label} takes {name!r} from the HTTP request, and an activity "
                    "has none. Pass the value as an argument, or with tenuto.bind_context."
                )


async def _on_a_thread(call: Call, *args: Any) -> Any:
    # Not in the routes' pool, where those that wait for a connection could starve one that closes.
    return await to_thread.run_sync(call, *args, limiter=CapacityLimiter(1))


def _comes_from_the_request(parameter: Parameter) -> bool:
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        return False
    annotation, *extras = annotation_parts(parameter)
    return (
        parameter.default is Parameter.empty
        or getattr(annotation, "__module__", "").startswith(("starlette.", "fastapi."))
        or any(
            isinstance(each, params.Param | params.Body) for each in (parameter.default, *extras)
        )
    )


def _is(kind: Callable[[Any], bool], call: Any) -> bool:
    while isinstance(call, functools.partial):
        call = call.func
    if isinstance(call, type):
        return False
    return any(kind(each) or kind(inspect.unwrap(each)) for each in (call, type(call).__call__))
