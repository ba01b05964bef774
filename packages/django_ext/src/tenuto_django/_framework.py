"""What surrounds an activity in Django, and what its types mean in a payload."""

import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn
from zoneinfo import ZoneInfoNotFoundError

import django
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django import db
from django.apps import apps
from django.conf import settings
from django.db.models import Manager, Model, QuerySet
from django.utils import timezone, translation
from django.utils.functional import Promise
from django.utils.module_loading import module_has_submodule

from tenuto import current_context, ext
from tenuto_django._connections import (
    connections_for_one_use,
    tidy_connections,
    tidy_the_loops_threads,
)
from tenuto_django._databases import DjangoDatabases
from tenuto_django._files import StorageFiles
from tenuto_django._private import forget_pools, is_running_tests
from tenuto_django._tasks.records import NAME
from tenuto_django._testing import sharing_the_tests_databases

_DISCOVERED = ("workflows", "activities", "schedules")


class Django(ext.Framework):
    forbidden_calls = {"django.utils.timezone.now": "workflow.now()"}
    has_one_app = True

    def spell_setting(self, name: str) -> str:
        return f'TEMPORAL["{name.upper()}"]'

    def modules(self) -> Iterator[str]:
        for config in apps.get_app_configs():
            for name in _DISCOVERED:
                if module_has_submodule(config.module, name):
                    yield f"{config.name}.{name}"
            yield from _tasks_with_jobs(config.name)
        if _task_backends():
            yield "tenuto_django._tasks"

    def queues(self) -> set[str]:
        return {queue for backend in _task_backends() for queue in backend.task_queues().values()}

    def describe_job(
        self, name: str, arguments: Mapping[str, Any]
    ) -> tuple[str, Mapping[str, Any]]:
        if name != NAME:
            return name, arguments
        from tenuto_django._tasks.results import path_and_arguments  # It needs Django 6.

        return path_and_arguments(arguments["enqueued"])

    def is_under_test(self) -> bool:
        return super().is_under_test() or is_running_tests()

    @contextmanager
    def under_test(self) -> Iterator[ext.Framework]:
        with sharing_the_tests_databases() as borrow:
            yield _DjangoUnderTest(borrow)

    @contextmanager
    def attempt_scope(self) -> Iterator[None]:
        with tidy_connections(), _request_locale():
            yield

    @asynccontextmanager
    async def async_attempt_scope(self) -> AsyncIterator[None]:
        tidy_the_loops_threads()
        # Without this, asgiref runs the queries of all async activities on one thread.
        async with ThreadSensitiveContext():
            stack = ExitStack()
            try:
                await sync_to_async(lambda: stack.enter_context(connections_for_one_use()))()
                with _request_locale():
                    yield
            finally:
                await sync_to_async(stack.close)()

    def time_zone(self) -> str:
        return settings.TIME_ZONE or "UTC"

    def databases(self, setting: object) -> DjangoDatabases:
        return DjangoDatabases()

    def files(self, name: str) -> ext.Files | None:
        return StorageFiles.named(name)

    def release_thread(self) -> None:
        db.connections.close_all()

    def after_fork(self) -> None:
        for connection in db.connections.all():
            forget_pools(connection)


class _DjangoUnderTest(Django):
    def __init__(self, borrow: Callable[[], ExitStack]) -> None:
        self._borrow = borrow
        self._tests_thread = threading.current_thread()

    @contextmanager
    def attempt_scope(self) -> Iterator[None]:
        # An inline job is on the test's thread, whose connections must stay as they are.
        is_inline = threading.current_thread() is self._tests_thread
        with _locale_of_a_worker() if is_inline else super().attempt_scope(), self._borrow():
            yield

    @asynccontextmanager
    async def async_attempt_scope(self) -> AsyncIterator[None]:
        async with super().async_attempt_scope():
            stack = await sync_to_async(self._borrow)()
            try:
                yield
            finally:
                await sync_to_async(stack.close)()


def _tasks_with_jobs(app: str) -> Iterator[str]:
    """Yield the `tasks` modules that mention Tenuto. Importing the others could need Celery."""
    spec = find_spec(f"{app}.tasks") if hasattr(import_module(app), "__path__") else None
    if spec is None or app.partition(".")[0] in ("django", "tenuto_django"):
        return
    if spec.origin and b"tenuto" in Path(spec.origin).read_bytes():
        yield spec.name
        return
    for folder in spec.submodule_search_locations or ():
        for file in sorted(Path(folder).rglob("*.py")):
            path = file.parent if file.stem == "__init__" else file.with_suffix("")
            parts = path.relative_to(folder).parts
            is_a_test = any(part.startswith(("test_", "tests", "conftest")) for part in parts)
            if not is_a_test and b"tenuto" in file.read_bytes():
                yield ".".join([spec.name, *parts])


def _task_backends() -> list[Any]:
    if django.VERSION < (6, 0):
        return []
    from django.tasks import task_backends

    return [backend for backend in task_backends.all() if hasattr(backend, "task_queues")]


def _request_locale() -> AbstractContextManager[None]:
    """Each attempt has its own `contextvars`, so it inherits no other's locale."""
    context = current_context()
    language, zone = context.get("language"), context.get("time_zone")
    return _locale(language, zone) if language or zone else nullcontext()


@contextmanager
def _locale(language: object, zone: object) -> Iterator[None]:
    with ExitStack() as stack:
        if isinstance(language, str) and translation.check_for_language(language):
            stack.enter_context(translation.override(language))
        with suppress(ZoneInfoNotFoundError, ValueError):
            stack.enter_context(timezone.override(zone if isinstance(zone, str) else None))
        yield


@contextmanager
def _locale_of_a_worker() -> Iterator[None]:
    with translation.override(settings.LANGUAGE_CODE), timezone.override(None), _request_locale():
        yield


@ext.plain_form.register(Promise)
def _lazy_text(value: Promise) -> str:
    return str(value)


@ext.plain_form.register(Model)
def _refuse_row(value: Model) -> NoReturn:
    raise TypeError(
        f"A {type(value).__name__} row can't travel in a payload, where it would go stale. "
        "Pass its pk, and load it in the activity."
    )


@ext.plain_form.register(QuerySet)
@ext.plain_form.register(Manager)
def _refuse_rows(value: object) -> NoReturn:
    raise TypeError(
        f"A {type(value).__name__} can't travel in a payload. "
        "Pass list(rows.values_list('pk', flat=True)), and load them in the activity."
    )
