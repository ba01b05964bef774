"""Everything that `check` and a starting worker verify."""

import inspect
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.common import SearchAttributeKey

from tenuto import _sdk
from tenuto._application import Application
from tenuto._client.failures import translated
from tenuto._client.loops import is_on_loop, run_blocking
from tenuto._database.deadlines import connect_with_deadline
from tenuto._database.dialects import Execute
from tenuto._database.stores import Store
from tenuto._definitions.checks import check_definitions
from tenuto._definitions.problems import Problem
from tenuto._errors import ConfigurationError, TenutoError
from tenuto._schedules.building import check_schedules


def check(app: Application) -> list[Problem]:
    """This needs no network. An error in the app's own imports is raised as it is."""
    try:
        _ = app.connection, app.sandbox
        return [
            *check_definitions(app.registry, own_converter=app.settings.data_converter is None),
            *app.wiring.problems,
            *_check_transactions(app),
            *check_schedules(app),
            *(_check_sandbox(app) if is_on_loop() else run_blocking(_check_sandbox_on_loop(app))),
        ]
    except ConfigurationError as error:
        return [Problem("E001", str(error))]


def _check_transactions(app: Application) -> Iterator[Problem]:
    _ = app.databases
    for record in app.registry.activities:
        try:
            if record.behaviour.transactional:
                app.require_databases().check_activity(
                    record.behaviour.using, is_async=record.declared.is_async
                )
        except ConfigurationError as error:
            yield Problem("E011", f"The activity {record.where} is transactional. {error}")


async def _check_sandbox_on_loop(app: Application) -> list[Problem]:
    return list(_check_sandbox(app))  # The SDK makes a workflow only where a loop is running.


def _check_sandbox(app: Application) -> Iterator[Problem]:
    runner = app.settings.worker_options.get("workflow_runner") or app.sandbox
    for record in app.registry.workflows:
        try:
            _sdk.load_in_runner(runner, record.cls)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.name == "<module>" and frame.line]
            place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
            yield Problem(
                "E009",
                f"{record.where} can't be loaded in the sandbox, which runs its module again for "
                f"every workflow{place}: {error}",
            )


def check_tables(app: Application) -> Iterator[Problem]:
    """Only a warning for an app that shows no use for them."""
    if app.databases is None:
        return
    usings = {r.behaviour.using for r in app.registry.activities if r.behaviour.transactional}
    is_needed = bool(usings) or app.settings.database is not None or _calls_the_outbox(app)
    stores = app.databases.stores()
    wanted = {store.name: store for store in (*stores[:1], *map(app.databases.store, usings))}
    for store in wanted.values():
        try:
            with connect_with_deadline(store) as execute:
                _require_tables(store, execute)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            if not isinstance(error, TenutoError):
                cause = f"The database {store.name!r} can't be read: {cause}"
            yield Problem("E014" if is_needed else "W005", cause)


def _require_tables(store: Store, execute: Execute) -> None:
    for table in ("tenuto_outbox", "tenuto_result"):
        execute(f"SELECT id FROM {table} WHERE 1 = 0", {})
    if store.dialect.folds_ids(execute):
        raise ConfigurationError(
            f"Tenuto's tables in the database {store.name!r} have text columns, in which MySQL "
            f"can't keep ids apart. They are unused, so drop both. {store.how_to_create}"
        )


def _calls_the_outbox(app: Application) -> bool:
    packages = {module.__name__.partition(".")[0] for module in app.registry.modules}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages and not name.startswith("tenuto"):
            with suppress(OSError, TypeError):
                if re.search(r"\.a?outbox\(", inspect.getsource(module)):
                    return True
    return False


async def check_server(app: Application) -> list[Problem]:
    """Raises if the server can't be reached, or refuses the credentials or the namespace."""
    with translated(app.connection.endpoint):
        await app.connection.payload_limit(refresh=True)
        missing = await missing_search_attributes(app)
    return [
        Problem(
            "E010",
            f"The namespace has no search attribute {key.name!r}. Create it: temporal operator "
            f"search-attribute create --name {key.name} --type "
            + key.indexed_value_type.name.title().replace("_", ""),
        )
        for key in missing
    ]


async def missing_search_attributes(app: Application) -> list[SearchAttributeKey[Any]]:
    if not app.registry.search_attributes:
        return []
    request = ListSearchAttributesRequest(namespace=app.connection.endpoint.namespace)
    known = await app.connection.operator_service.list_search_attributes(request)
    names = {*known.custom_attributes, *known.system_attributes}
    return [key for key in app.registry.search_attributes if key.name not in names]
