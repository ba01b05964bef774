"""What `check --connect` asks the server."""

import shlex
from typing import Any

from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.problems import Problem
from tenuto._payloads.context.searchable import ATTRIBUTE
from tenuto._worker.checks.default_queue import check_default_queue

FAIRNESS_FLAGS = ("matching.enableFairness=true", "matching.useNewMatcher=true")


async def check_server(app: Application) -> list[Problem]:
    """Raises if the server can't be reached, or refuses the credentials or the namespace."""
    with translated(app.connection.endpoint):
        await app.connection.namespace_info(refresh=True)
        missing = await missing_search_attributes(app)
        of_the_queue = await check_default_queue(app, claims_it=False)
    return [
        Problem(
            "E010",
            f"The namespace has no search attribute {key.name!r}. Create it: temporal operator "
            f"search-attribute create --namespace {shlex.quote(app.endpoint.namespace)} "
            f"--name {key.name} --type " + key.indexed_value_type.name.title().replace("_", ""),
        )
        for key in missing
    ] + of_the_queue


async def missing_search_attributes(app: Application) -> list[SearchAttributeKey[Any]]:
    needed = [*app.registry.search_attributes, *[ATTRIBUTE] * bool(app.settings.searchable_context)]
    return [key for key in needed if not await _exists(app, key.name)]


async def _exists(app: Application, name: str) -> bool:
    """Asked with a query, since a key for one namespace may not call the operator service."""
    try:
        await app.connection.client.count_workflows(f"WorkflowId = '-' AND `{name}` IS NULL")
    except RPCError as error:
        if error.status is not RPCStatusCode.INVALID_ARGUMENT:
            raise
        return False
    return True
