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
    _ignore_what_connecting_sets()
    own = db.connections.all()  # Each look at them costs as much as a small attempt's body.
    for connection in own:
        connection.queries_log.clear()
        connection.close_if_unusable_or_obsolete()
        # A worker idles for far longer than a web server, so don't wait for CONN_HEALTH_CHECKS.
        connection.health_check_enabled = True
    with ExitStack() as stack:
        for connection in own:
            connection.execute_wrappers.append(_notice_changes)
            stack.callback(_release, connection, _added_attributes(connection))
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
    own, kind = vars(connection), type(connection)
    names = own.keys() - _DJANGOS_OWN
    return {name: own[name] for name in names if not (name[0] == "_" or hasattr(kind, name))}


def _release(connection: BaseDatabaseWrapper, before: dict[str, object]) -> None:
    connection.execute_wrappers.pop()
    if connection in _changed or _added_attributes(connection) != before:
        if getattr(connection, "pool", None) and connection.connection:
            connection.connection.close()  # So that the pool makes another.
        connection.close()
        del db.connections[connection.alias]
    else:
        connection.close_if_unusable_or_obsolete()
