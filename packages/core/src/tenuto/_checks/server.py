"""What `check --connect` asks the server."""

from typing import Any

from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.common import SearchAttributeKey

from tenuto._app.application import Application
from tenuto._base.problems import Problem
from tenuto._transport.rpc_errors import translated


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
