"""Writing the requests that a call has made as rows, in the caller's transaction."""

import functools
from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from datetime import timedelta
from typing import Any

from tenuto._app.application import Application
from tenuto._app.connection import Connection
from tenuto._base.callers import call_site
from tenuto._base.generics import T
from tenuto._database.hazards import OutboxCall
from tenuto._database.stores import Transaction, Within
from tenuto._features.outbox.background import table_of
from tenuto._features.outbox.groups import Group
from tenuto._features.outbox.quick_send import send_soon
from tenuto._features.outbox.recorder import Recorded, record
from tenuto._features.outbox.table import BATCHED, EARLY_SIGNAL
from tenuto._features.outbox.terms import KeyReusedError, Terms


class Offline(Connection):
    """The connection of an app that `in_tests` keeps from any server."""

    @abstractmethod
    def take(self, request: Any) -> None:
        """Record a request in place of sending it."""


def write_all(
    app: Application,
    requests: Sequence[Recorded],
    terms: Terms,
    site: str,
    transaction: Transaction,
) -> None:
    for request in requests:
        _write(app, request, terms, site, transaction)


async def write_within(
    app: Application, within: Within, terms: Terms, call: Awaitable[T]
) -> tuple[T, Recorded]:
    """Return the call's result, and the first of the requests that it has put in the outbox."""
    site = call_site()
    result, requests = await record(call)
    await within(functools.partial(write_all, app, requests, terms, site))
    return result, requests[0]


def _write(
    app: Application, recorded: Recorded, terms: Terms, site: str, transaction: Transaction
) -> None:
    (kind, id, request), store = recorded, transaction.store
    call = OutboxCall(kind, id, site)
    if isinstance(connection := app.connection, Offline):
        transaction.follow_in_a_test(call, lambda: connection.take(request))
        return
    table = table_of(connection, store, transaction.execute)
    if terms.dedupe_key is not None:
        key, keys = terms.stored_key(table.namespace, id), table.results
        if not keys.remember(key, table.namespace, id, terms.fingerprint):
            if terms.fingerprint and keys.remembered(key) != terms.fingerprint:
                raise KeyReusedError
            return
    if terms.wait_for_start:
        kind = EARLY_SIGNAL
        request.control = str(terms.wait_for_start // timedelta(milliseconds=1))
    group, wait = None, 0.0
    if terms.batching and (group := Group.of(request, terms.batching.size)):
        kind, wait = BATCHED, 0 if app.environment.is_test else terms.batching.wait.total_seconds()
    table.add(kind, group.id if group else id, request.SerializeToString(), int(wait * 1000))
    app.environment.note_deferred_request(store, app.framework)

    def after_the_commit() -> None:
        if not app.environment.is_test:  # The kit has a relay of its own.
            send_soon(connection, store, group or id, wait)

    transaction.follow(call, after_the_commit)
