"""One real server for the process, with a new namespace for each test."""

import functools
import os
import socket
import tempfile
import uuid
from contextlib import ExitStack
from multiprocessing.util import Finalize
from pathlib import Path

from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from tenuto._app.connection import Connection
from tenuto._base.settings.endpoint import Endpoint
from tenuto._base.settings.fields import Address
from tenuto._worker.local_server import as_flags, local_server

_QUICK = {
    # By default, a retry waits up to a second for the server's timer queue.
    "history.timerProcessorMaxTimeShift": '"10ms"',
    # By default, a run that continues as new is held until it is a second old.
    "history.workflowIdReuseMinimalInterval": '"0s"',
    # By default, a new Nexus endpoint is unknown for up to a second.
    "system.refreshNexusEndpointsMinWait": '"1ms"',
}


def new_endpoint() -> Endpoint:
    return Endpoint(_server(os.getpid()), f"test-{uuid.uuid4().hex[:12]}")


async def create_namespace(connection: Connection) -> None:
    request = RegisterNamespaceRequest(
        namespace=connection.endpoint.namespace,
        workflow_execution_retention_period=Duration(seconds=86400),
    )
    await connection.workflow_service.register_namespace(request, retry=True)


@functools.cache
def _server(pid: int) -> Address:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = Address(*probe.getsockname())
    options = ["--headless", *as_flags(_QUICK)]
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tenuto-")))
        stack.enter_context(local_server(address, options, log=directory / "server.log"))
        # Unlike atexit, this also runs in the processes of `manage.py test --parallel`.
        Finalize(None, stack.pop_all().close, exitpriority=0)
    return address
