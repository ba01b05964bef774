"""Finding the job that an `enqueue` in the outbox has become, whatever else has had its id.

A start that begins a job, and a debounced call, are in that job's history. One that finds its job
running leaves no trace on the server, so its relay writes a receipt.
"""

import asyncio
import hashlib
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from temporalio import client

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.generics import Hint
from tenuto._client.earlier_runs import ListLagsError, Search
from tenuto._database.stores import MissingTablesError, dialect_for
from tenuto._features.transactions.table import ResultTable

NOT_SENT = "It is still in the outbox: its transaction is open, was rolled back, or has no relay."


def receipt_key(start: Any) -> str:
    # Tables hold these, so the recipe can never change.
    digest = hashlib.sha256(f"tenuto-receipt-v1 {start.request_id}".encode()).digest()
    return str(uuid.UUID(bytes=digest[:16]))


@dataclass
class Unsent:
    """A job that is in the outbox."""

    app: Application
    start: Any
    result_type: Hint
    written: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def handle(self) -> client.WorkflowHandle[Any, Any]:
        """Wait until the job has been sent, and return its handle."""
        pause = 0.005
        while not (handle := await self.handle_if_sent()):
            await asyncio.sleep(pause := min(2 * pause, 0.5))
        return handle

    async def handle_if_sent(self) -> client.WorkflowHandle[Any, Any] | None:
        sdk, id = self.app.connection.client, self.start.workflow_id
        if not (run_id := await self._run_id(sdk)):
            return None
        return client.WorkflowHandle(sdk, id, result_run_id=run_id, result_type=self.result_type)

    async def _run_id(self, sdk: client.Client) -> str | None:
        latest = await unless_gone(sdk.get_workflow_handle(self.start.workflow_id).describe())
        if latest is None:
            return None
        with suppress(ListLagsError):
            if found := await Search(sdk, self.start, self.written).run_with_it(latest):
                return found
        return await asyncio.to_thread(self._receipt)

    def _receipt(self) -> str | None:
        with self.app.framework.attempt_scope():
            for store in self.app.require_databases().stores():
                with suppress(MissingTablesError), store.connect() as execute:
                    table = ResultTable(execute, dialect_for(store))
                    if run_id := table.remembered(receipt_key(self.start)):
                        return run_id
        return None
