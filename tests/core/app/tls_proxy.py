"""TLS, client certificates and API keys in front of a server, as Temporal Cloud has them.

Usage: tls_proxy.py PORT UPSTREAM DIRECTORY. The directory holds server.pem and server.key, and
may hold clients.pem (to require certificates) and keys (one accepted API key a line). With
a file named narrow, only the workflow service answers, as for a key of one namespace.
"""

import asyncio
import sys
from pathlib import Path

import grpc

port, upstream, directory = sys.argv[1], sys.argv[2], Path(sys.argv[3])


class Forward(grpc.GenericRpcHandler):
    def __init__(self):
        self.channel = grpc.aio.insecure_channel(upstream)

    def service(self, details):
        async def call(request, context):
            headers = dict(context.invocation_metadata())
            key = headers.pop("authorization", "").removeprefix("Bearer ")
            if (directory / "keys").exists() and key not in (
                directory / "keys"
            ).read_text().split():
                await context.abort(grpc.StatusCode.UNAUTHENTICATED, "Request unauthorized.")
            if (directory / "narrow").exists() and "WorkflowService" not in details.method:
                await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Request unauthorized.")
            forward = self.channel.unary_unary(details.method)
            try:
                return await forward(
                    request, metadata=tuple(headers.items()), timeout=context.time_remaining()
                )
            except grpc.aio.AioRpcError as error:
                await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))

        return grpc.unary_unary_rpc_method_handler(call)


async def main():
    clients = directory / "clients.pem"
    credentials = grpc.ssl_server_credentials(
        [((directory / "server.key").read_bytes(), (directory / "server.pem").read_bytes())],
        root_certificates=clients.read_bytes() if clients.exists() else None,
        require_client_auth=clients.exists(),
    )
    server = grpc.aio.server(handlers=[Forward()])
    server.add_secure_port(f"127.0.0.1:{port}", credentials)
    await server.start()
    await server.wait_for_termination()


asyncio.run(main())
