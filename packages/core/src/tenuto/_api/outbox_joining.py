"""The outbox for a client's call that has met uncommitted writes, and goes with their commit."""

from collections.abc import Callable
from typing import Any

from tenuto._api.async_outbox import AsyncOutbox
from tenuto._app.application import Application, InNamespace
from tenuto._base.errors import TenutoError
from tenuto._client.bridge import afterwards
from tenuto._client.calls import Call
from tenuto._database.open_writes import refuse_amid_writes, uncommitted_writes
from tenuto._database.stores import Transaction
from tenuto._features.outbox.terms import Terms


class JoinedOutbox(AsyncOutbox):
    """It serves a blocking call too, whose rows are written once that has left its loop."""

    def __init__(self, app: Application, session: object, using: str | None) -> None:
        super().__init__(app, session, using)
        databases, later = app.require_databases(), afterwards.get()

        async def put_off(work: Callable[[Transaction], Any], /) -> Any:
            assert later is not None
            later.append(lambda: work(databases.join(session, using)))

        if later is not None:
            self._within = put_off

    async def start(self, call: Call, terms: Terms) -> None:
        await self._record(terms, self._client._start, call)


def outbox_amid_writes(app: Application, call: str) -> JoinedOutbox | None:
    """None if the caller has no uncommitted writes. Raises if the outbox can't join them."""
    if not (writes := uncommitted_writes()):
        return None
    if app.databases is None:
        raise TenutoError(
            f"{call} would reach Temporal before this transaction has committed its writes, and a "
            "rollback wouldn't undo it. Give the database setting the app's engine, so that it "
            "goes through the outbox(). Or make it after the commit, or in "
            "`with tenuto.send_now():`."
        )
    for using in filter(None, map(app.databases.holding, writes)):
        if not isinstance(app, InNamespace):  # No relay would send another namespace's rows.
            return JoinedOutbox(app, *using)
    refuse_amid_writes(call)
    return None
