"""Each attempt starts with a working connection, and leaves no state on it."""

import asyncio
import functools
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.dummy.base import DatabaseWrapper as Dummy
from django.db.backends.signals import connection_created
from temporalio import activity

from tenuto import ext

P = ParamSpec("P")
T = TypeVar("T")

_DJANGOS_OWN = {*vars(Dummy({})), "isolation_level"}
_changed: weakref.WeakSet[BaseDatabaseWrapper] = weakref.WeakSet()
_tidy_loops: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()


@contextmanager
def tidy_connections() -> Iterator[None]:
    """Check and release this thread's database connections."""
    db.reset_queries()
    db.close_old_connections()
    _ignore_what_connecting_sets()
    with ExitStack() as stack:
        stack.callback(db.close_old_connections)
        for connection in db.connections.all():
            # A worker idles for far longer than a web server, so don't wait for CONN_HEALTH_CHECKS.
            connection.health_check_enabled = True
            stack.callback(_replace_if_changed, connection, _added_attributes(connection))
            stack.enter_context(connection.execute_wrapper(_notice_changes))
        yield


def tidy_the_loops_threads() -> None:
    """Tidy the connections of `asyncio.to_thread`'s threads, which outlast their attempts."""
    if (loop := asyncio.get_running_loop()) not in _tidy_loops:
        _tidy_loops.add(loop)
        loop.set_default_executor(_TidyThreads(thread_name_prefix="asyncio"))


class _TidyThreads(ThreadPoolExecutor):
    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(_closing(work) if activity.in_activity() else work, *args, **kwargs)


def _closing(work: Callable[P, T]) -> Callable[P, T]:
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with connections_for_one_use():
            return work(*args, **kwargs)

    return run


@contextmanager
def connections_for_one_use() -> Iterator[None]:
    try:
        with tidy_connections():
            yield
    finally:
        db.connections.close_all()


def _notice_changes(execute: Callable[..., object], sql: str, *details: Any) -> object:
    if ext.Store.changes_the_connection(sql):
        _changed.add(details[-1]["connection"])
    return execute(sql, *details)


@functools.cache
def _ignore_what_connecting_sets() -> None:
    # Connected this late, so that it runs after the app's own receivers.
    connection_created.connect(lambda connection, **_: _changed.discard(connection), weak=False)


def _added_attributes(connection: BaseDatabaseWrapper) -> dict[str, object]:
    """The attributes that others have put on a connection, such as django-tenants' tenant."""
    return {
        name: value
        for name, value in vars(connection).items()
        if not (name in _DJANGOS_OWN or name.startswith("_") or hasattr(type(connection), name))
    }


def _replace_if_changed(connection: BaseDatabaseWrapper, before: dict[str, object]) -> None:
    if connection in _changed or _added_attributes(connection) != before:
        if getattr(connection, "pool", None) and connection.connection:
            connection.connection.close()  # So that the pool makes another.
        connection.close()
        del db.connections[connection.alias]
