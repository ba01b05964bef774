"""What a blocking twin does before it runs its async original."""

import functools
import logging
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from tenuto._callers import call_site
from tenuto._client.loops import refuse_on_loop, run_blocking
from tenuto._context.values import current_context, fixed_context

if TYPE_CHECKING:
    from tenuto._application import Application

T = TypeVar("T")
logger = logging.getLogger("tenuto.client")

_ASYNC_TWINS = "temporal.aclient (request.atemporal, TemporalClient) or temporal.aoutbox"


def block(call: Callable[..., Coroutine[Any, Any, T]], /, *args: Any, **kwargs: Any) -> T:
    refuse_on_loop(_ASYNC_TWINS)
    return run_blocking(call(*args, **kwargs))


def block_with_context(
    app: "Application", call: Callable[..., Coroutine[Any, Any, T]], /, *args: Any, **kwargs: Any
) -> T:
    # Finding the user and importing the app may use the ORM, which refuses to run on a loop.
    refuse_on_loop(_ASYNC_TWINS)
    _ = app.registry
    with fixed_context(current_context()):
        return run_blocking(call(*args, **kwargs))


def warn_of_open_transaction() -> None:
    _warn_once(call_site())


@functools.cache
def _warn_once(site: str) -> None:
    logger.warning(
        "%s, starts work inside an open transaction. It is sent at once, and a rollback "
        "won't undo it. Use temporal.outbox() to start it with the commit.",
        site,
    )
