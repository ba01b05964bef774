"""Which app an activity's own `enqueue` means, and whether it goes through the outbox."""

import gc
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tenuto._api.async_client import AsyncClient
from tenuto._api.async_handles import AsyncWorkflowHandle
from tenuto._api.async_outbox import AsyncOutbox
from tenuto._api.client import Client
from tenuto._api.handles import WorkflowHandle
from tenuto._api.outbox import Outbox
from tenuto._app.application import Application, current_app
from tenuto._app.environment import environments
from tenuto._base.errors import ConfigurationError, UnknownNameError
from tenuto._base.generics import Options
from tenuto._base.loops import refuse_in_workflow, refuse_on_loop
from tenuto._database.open_writes import is_sending_now
from tenuto._definitions.activities import BaseActivity
from tenuto._features.in_tests.record import of_this_test
from tenuto._features.jobs.starts import many_start

_Activity: TypeAlias = BaseActivity[..., Any, Any]


def sender_for(activity: _Activity) -> Client | Outbox:
    refuse_on_loop(f"`await {activity.__name__}.aenqueue(...)`")
    app = _app_of(activity)
    if app.databases and not is_sending_now.get() and (using := app.databases.joinable()):
        return Outbox(app, *using)
    return Client(AsyncClient(app))


async def asender_for(activity: _Activity) -> AsyncClient | AsyncOutbox:
    refuse_in_workflow()
    app = _app_of(activity)
    if app.databases and not is_sending_now.get() and (using := await app.databases.ajoinable()):
        return AsyncOutbox(app, *using)
    return AsyncClient(app)


def enqueue_many(
    activity: _Activity, iterables: Sequence[Iterable[object]], options: Options
) -> WorkflowHandle[Any, Any]:
    if isinstance(sender := sender_for(activity), Outbox):
        return sender.enqueue_many(activity, *iterables, **options)
    return sender._enqueue(many_start(sender._async._app, activity, iterables, options))


async def aenqueue_many(
    activity: _Activity, iterables: Sequence[Iterable[object]], options: Options
) -> AsyncWorkflowHandle[Any, Any]:
    sender = await asender_for(activity)
    if isinstance(sender, AsyncOutbox):
        return await sender.enqueue_many(activity, *iterables, **options)
    return await sender._enqueue(many_start(sender._app, activity, iterables, options))


def _app_of(activity: _Activity) -> Application:
    if app := current_app.get():
        return app
    found = _discoverers(activity)
    if len(found) > 1:
        del found
        of_this_test()  # So that an earlier test's record lets go of its app.
        gc.collect()  # An app that a factory has replaced may only be waiting for this.
        found = _discoverers(activity)
    if len(found) > 1:
        raise ConfigurationError(
            f"Several apps have discovered {activity.__name__}. Choose one with "
            f"temporal.client.enqueue({activity.__name__}, ...)."
        )
    if not found:
        raise UnknownNameError(
            f"No app has discovered {activity.__name__}, so no worker would run it. Add "
            f"{activity.__module__!r} to the modules setting."
        )
    return found[0]


def _discoverers(activity: _Activity) -> list[Application]:
    apps = [app for app in environments.apps if isinstance(app, Application)]
    chosen = [app for app in apps if app.framework.is_current()]
    chosen = chosen or [app for app in apps if app.environment.is_for(app)]
    found, errors = [], []
    for app in chosen or apps:
        try:
            found += [app] if app.registry.declares(activity) else []
        except ConfigurationError as error:  # It may be an app that has nothing to do with this.
            errors.append(error)
    if errors and not found:
        raise errors[0]
    return found
