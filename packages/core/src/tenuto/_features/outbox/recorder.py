"""The client, with a service below it that keeps each request and sends nothing.

So the outbox refuses what the client refuses, and its rows have passed through the same
interceptors and codec.
"""

from collections.abc import Awaitable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from temporalio import client

from tenuto._app.connection import Connection
from tenuto._base.errors import PayloadTooLargeError
from tenuto._base.generics import T
from tenuto._database.open_writes import send_now
from tenuto._features.outbox.requests import KINDS, target_of
from tenuto._features.outbox.table import BATCHED, EARLY_SIGNAL
from tenuto._payloads.limits import DEFAULT_LIMIT, REQUEST_LIMIT, check_size
from tenuto._sdk.service import Rpc, Service

_KIND_OF_RPC = {
    kind.rpc: name for name, kind in KINDS.items() if name not in (EARLY_SIGNAL, BATCHED)
}
_recorded: ContextVar[list["Recorded"]] = ContextVar("tenuto_recorded")
_clients: WeakKeyDictionary[Connection, client.Client] = WeakKeyDictionary()


class Recorded(NamedTuple):
    kind: str
    workflow_id: str
    request: Any


def recording_client(connection: Connection) -> client.Client:
    if connection not in _clients:
        _clients[connection] = connection.client_over(_Recorder(connection.config))
    return _clients[connection]


async def record(call: Awaitable[T]) -> tuple[T, list[Recorded]]:
    token = _recorded.set([])
    try:
        with send_now():  # Nothing is sent.
            return await call, _recorded.get()
    finally:
        _recorded.reset(token)


class _Recorder(Service):
    async def call(self, rpc: Rpc) -> object:
        request: Any = rpc.request
        if getattr(request, "request_eager_execution", False) or rpc.metadata:
            raise TypeError("The outbox takes neither request_eager_start nor rpc_metadata.")
        check_size(request, DEFAULT_LIMIT, "A payload of this call")
        if (size := request.ByteSize()) > REQUEST_LIMIT:
            raise PayloadTooLargeError("This call", size, REQUEST_LIMIT)
        # Histories keep the identity, so a relay can later see whether this request arrived.
        request.identity = f"{request.identity} outbox {getattr(request, 'request_id', '')}"
        _recorded.get().append(Recorded(_KIND_OF_RPC[rpc.name], target_of(request), request))
        return rpc.response_type()

    @property
    def worker_service_client(self) -> Any:
        raise NotImplementedError

    def update_rpc_metadata(self, metadata: Mapping[str, str | bytes]) -> None:
        raise NotImplementedError

    def update_api_key(self, api_key: str | None) -> None:
        raise NotImplementedError
