"""A proxy in front of a Temporal server, which can lose, hold or change any call."""

import asyncio
import os
import threading

# Its handlers would now and then crash a program that is being started as another user.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import grpc

from scripts.processes import free_port

_NO_LIMIT = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]
_SERVICE = "/temporal.api.workflowservice.v1.WorkflowService/"


class DroppedError(Exception):
    """The caller gets what it would from a broken connection."""


class Call:
    def __init__(self, channel, path, request, context):
        self.name = path.rpartition("/")[2]
        self.request = request
        self._channel, self._path = channel, path
        self._metadata = tuple(context.invocation_metadata())
        self._seconds = context.time_remaining()
        self.abort = context.abort

    async def forward(self):
        send = self._channel.unary_unary(self._path)
        return await send(self.request, metadata=self._metadata, timeout=self._seconds)

    async def send_instead(self, name, message):
        send = self._channel.unary_unary(_SERVICE + name)
        return await send(message.SerializeToString(), metadata=self._metadata, timeout=10)


class Proxy(grpc.GenericRpcHandler):
    """`handle` is a coroutine function from a `Call` to the bytes of its reply."""

    def __init__(self, upstream, handle=Call.forward):
        self.address = f"127.0.0.1:{free_port()}"
        self.handle = handle
        self._upstream = upstream

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)))
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def service(self, details):
        async def answer(request, context):
            try:
                return await self.handle(Call(self._channel, details.method, request, context))
            except DroppedError:
                await context.abort(grpc.StatusCode.UNAVAILABLE, "dropped by the proxy")
            except grpc.aio.AioRpcError as error:
                trailers = tuple(error.trailing_metadata() or ())
                await context.abort(error.code(), error.details() or "", trailers)

        return grpc.unary_unary_rpc_method_handler(answer)

    async def _serve(self, started):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        options = [
            *_NO_LIMIT,
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_reconnect_backoff_ms", 500),
        ]
        async with grpc.aio.insecure_channel(self._upstream, options) as self._channel:
            server = grpc.aio.server(handlers=[self], options=_NO_LIMIT)
            server.add_insecure_port(self.address)
            await server.start()
            started.set()
            await self._stopping.wait()
            await server.stop(None)
