"""Sending a start that has been checked."""

from typing import Any

from temporalio import client

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._client.calls import Call
from tenuto._database.open_writes import refuse_amid_writes


async def start(
    app: Application, sdk: client.Client, call: Call
) -> client.WorkflowHandle[Any, Any]:
    """`sdk` is the app's own client, or one that keeps the request for later."""
    refuse_amid_writes(f"The start of {call.name}")
    connection = app.connection
    worker = app.latest_worker if sdk is connection.client else None
    if worker and worker.takes_eagerly(call.options):
        call.options.setdefault("request_eager_start", True)
    with translated(connection.endpoint, call.options["id"]):
        handle: client.WorkflowHandle[Any, Any] = await call.send(sdk.start_workflow)
    return handle
