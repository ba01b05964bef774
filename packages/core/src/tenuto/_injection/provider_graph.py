"""Reading dependency-injector's providers, without calling them."""

import inspect
from collections.abc import Callable, Iterator
from typing import TypeAlias

from dependency_injector import providers

from tenuto._base.problems import Problem

Provider: TypeAlias = providers.Provider[object]


def reached(
    provider: Provider, stop: Callable[[Provider], bool] = lambda _: False
) -> list[Provider]:
    """The providers that a call would run, each after those that it needs.

    Unlike `traverse`, it follows overrides and selections, and leaves out what they replace.
    """
    ordered: dict[int, Provider] = {}
    seen: set[int] = set()

    def visit(node: Provider) -> None:
        if id(node) in seen:
            return
        seen.add(id(node))
        if node.last_overriding is not None:
            visit(node.last_overriding)
            return
        if not stop(node):
            for needed in _needs(node):
                visit(needed)
        ordered[id(node)] = node

    visit(provider)
    return list(ordered.values())


def _needs(provider: Provider) -> Iterator[Provider]:
    if isinstance(provider, providers.Selector) and provider.selector is not None:
        chosen = provider.providers.get(provider.selector())
        yield from [chosen] if chosen else []
    else:
        yield from provider.related


def hands_over(provider: Provider) -> bool:
    """Whether a provider injects another provider to call later, and not that one's value."""
    return isinstance(provider, providers.Delegate)


def is_async(provider: Provider) -> bool:
    made_by = getattr(type(provider), "provides", None) and inspect.unwrap(provider.provides)  # type: ignore[attr-defined]
    return (
        provider.is_async_mode_enabled()
        or inspect.iscoroutinefunction(made_by)
        or inspect.isasyncgenfunction(made_by)
        or (
            isinstance(provider, providers.BaseResource)
            and hasattr(made_by, "__aenter__")
            and not hasattr(made_by, "__enter__")
        )
    )


def check_graph(
    provider: Provider, *, threaded: bool, name: Callable[[Provider], str]
) -> Iterator[Problem]:
    for node in reached(provider):
        if _is_undefined(node):
            yield Problem("E007", f"{name(node)} has no value. Override it in the container.")
        if _outlives_an_attempt(node):
            for held in reached(node, hands_over):
                if isinstance(held, providers.ContextLocalResource):
                    yield Problem(
                        "E008",
                        f"{name(node)} outlives an attempt, but holds {name(held)}, which closes "
                        "with the first one. Make it a Factory.",
                    )
    for node in reached(provider, _is_made_once) if threaded else ():
        if isinstance(node, providers.Singleton) and not _is_made_once(node):
            yield Problem(
                "W003",
                f"{name(node)} is a Singleton, and `def` activities on several threads can each "
                "make one. Use ThreadSafeSingleton.",
            )


def _is_undefined(provider: Provider) -> bool:
    if isinstance(provider, providers.Dependency):
        return not provider.is_defined
    if isinstance(provider, providers.ConfigurationOption) and provider.is_required():
        try:
            provider()
        except Exception:
            return True
    abstract = (providers.AbstractFactory, providers.AbstractSingleton, providers.AbstractCallable)
    return isinstance(provider, abstract)


def _outlives_an_attempt(provider: Provider) -> bool:
    return isinstance(provider, providers.BaseSingleton | providers.Resource) and not isinstance(
        provider, providers.ContextLocalSingleton
    )


def _is_made_once(provider: Provider) -> bool:
    return isinstance(provider, providers.ThreadSafeSingleton | providers.Resource)
