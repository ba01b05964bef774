"""The client, with a service below it that keeps each request and sends nothing.

So the outbox refuses what the client refuses, and its rows have passed through the same
interceptors and codec.
"""

import functools
from abc import abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from temporalio import client

from tenuto._app.application import Application
from tenuto._app.connection import Connection
from tenuto._base.callers import call_site
from tenuto._base.errors import PayloadTooLargeError
from tenuto._database.hazards import OutboxCall
from tenuto._database.open_writes import send_now
from tenuto._database.stores import Transaction, Within
from tenuto._features.outbox.background import send_soon, table_of
from tenuto._features.outbox.requests import KINDS, target_of
from tenuto._features.outbox.table import EARLY_SIGNAL
from tenuto._features.outbox.terms import KeyReusedError, Terms
from tenuto._payloads.limits import DEFAULT_LIMIT, REQUEST_LIMIT, check_size
from tenuto._sdk.service import Rpc, Service

T = TypeVar("T")

_KIND_OF_RPC = {kind.rpc: name for name, kind in KINDS.items() if name != EARLY_SIGNAL}
_recorded: ContextVar[list["Recorded"]] = ContextVar("tenuto_recorded")
_clients: WeakKeyDictionary[Connection, client.Client] = WeakKeyDictionary()


class Offline(Connection):
    """The connection of an app that `in_tests` keeps from any server."""

    @abstractmethod
    def take(self, request: Any) -> None:
        """Record a request in place of sending it."""


class Recorded(NamedTuple):
    kind: str
    workflow_id: str
    request: Any

    def write(self, app: Application, transaction: Transaction, terms: Terms, site: str) -> None:
        store, call = transaction.store, OutboxCall(self.kind, self.workflow_id, site)
        if isinstance(connection := app.connection, Offline):
            transaction.follow_in_a_test(call, lambda: connection.take(self.request))
            return
        table = table_of(connection, store, transaction.execute)
        if terms.dedupe_key is not None:
            key = terms.stored_key(table.namespace, self.workflow_id)
            keys = table.results
            if not keys.remember(key, table.namespace, self.workflow_id, terms.fingerprint):
                if terms.fingerprint and keys.remembered(key) != terms.fingerprint:
                    raise KeyReusedError
                return
        kind = self.kind
        if terms.wait_for_start:
            kind = EARLY_SIGNAL
            self.request.control = str(terms.wait_for_start // timedelta(milliseconds=1))
        table.add(kind, self.workflow_id, self.request.SerializeToString())
        app.environment.note_deferred_request(store, app.framework)
        transaction.follow(call, lambda: send_soon(app, store, self.workflow_id))


def recording_client(app: Application) -> client.Client:
    connection = app.connection
    if connection not in _clients:
        _clients[connection] = connection.client_over(_Recorder(connection.config))
    return _clients[connection]


def write_all(
    app: Application,
    requests: Sequence[Recorded],
    terms: Terms,
    site: str,
    transaction: Transaction,
) -> None:
    for request in requests:
        request.write(app, transaction, terms, site)


async def write_within(
    app: Application, within: Within, terms: Terms, call: Awaitable[T]
) -> tuple[T, Recorded]:
    """Return the call's result, and the first of the requests that it has put in the outbox."""
    site = call_site()
    result, requests = await record(call)
    await within(functools.partial(write_all, app, requests, terms, site))
    return result, requests[0]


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
