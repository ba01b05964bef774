"""The two client dependencies."""

from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

import tenuto

SCOPE_KEY = "tenuto.temporal"


async def get_client(connection: HTTPConnection) -> tenuto.AsyncClient:
    """What `TemporalClient` depends on, and so its key in `app.dependency_overrides`."""
    return temporal_of(connection).aclient


async def get_sync_client(connection: HTTPConnection) -> tenuto.Client:
    """What `SyncTemporalClient` depends on, and so its key in `app.dependency_overrides`."""
    return temporal_of(connection).client


def temporal_of(connection: HTTPConnection) -> tenuto.Temporal:
    if SCOPE_KEY not in connection.scope:
        raise tenuto.ConfigurationError("Call Temporal(app) or temporal.init_app(app) first.")
    temporal: tenuto.Temporal = connection.scope[SCOPE_KEY]
    return temporal


TemporalClient = Annotated[tenuto.AsyncClient, Depends(get_client)]
"""The client, as a parameter of an `async def` route or activity."""
SyncTemporalClient = Annotated[tenuto.Client, Depends(get_sync_client)]
"""The blocking client, as a parameter of a `def` route or activity."""
