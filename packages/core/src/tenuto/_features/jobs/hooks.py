"""The setting `hooks`, and what hooks are told of a job."""

import inspect
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._base.settings.fields import import_setting
from tenuto._features.jobs.job import Hooks, Job

_METHODS = ("enqueued", "attempt", "ended")
_loaded: WeakKeyDictionary[object, dict[str, dict[str, Hooks]]] = WeakKeyDictionary()


def hooks_with(method: str, app: Application) -> dict[str, Hooks]:
    """The app's hooks that override that method, each under a name that outlasts a deploy."""
    if app.configuration not in _loaded:
        named: dict[str, Hooks] = {}
        for hooks in map(_made, app.settings.hooks):
            name = f"{type(hooks).__module__}.{type(hooks).__qualname__}"
            while name in named:
                name += "'"
            named[name] = hooks
        _loaded[app.configuration] = {
            each: {name: hooks for name, hooks in named.items() if _overrides(hooks, each)}
            for each in _METHODS
        }
    return _loaded[app.configuration][method]


def job_of(
    app: Application, id: str, name: str, arguments: Mapping[str, Any], **standing: Any
) -> Job:
    return Job(id, *app.framework.describe_job(name, arguments), **standing)


def _overrides(hooks: Hooks, method: str) -> bool:
    return getattr(getattr(hooks, method), "__func__", None) is not getattr(Hooks, method)


def _made(given: object) -> Hooks:
    found = import_setting(given, "hooks")
    if not issubclass(found if isinstance(found, type) else type(found), Hooks):
        raise ConfigurationError(f"hooks takes subclasses of tenuto.Hooks, and not {given!r}.")
    hooks: Hooks = found() if isinstance(found, type) else found
    for name in _METHODS:
        method, where = getattr(hooks, name), f"{type(hooks).__qualname__}.{name}"
        written = inspect.unwrap(method)
        if inspect.iscoroutinefunction(written) or inspect.isasyncgenfunction(written):
            raise ConfigurationError(f"{where} is async, and a hook is blocking code. Use `def`.")
        if name == "attempt" and inspect.isgeneratorfunction(method):
            raise ConfigurationError(f"{where} needs @contextlib.contextmanager.")
    return hooks
