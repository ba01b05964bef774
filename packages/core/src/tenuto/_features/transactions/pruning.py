"""Deleting the stored results that no attempt can ask for any more, and signals' old keys."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError

from tenuto._app.connection import Connection
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.loops import run_blocking
from tenuto._features.transactions.table import ResultTable, Run

# An attempt that timed out may still be on its way to the database when its run closes.
KEPT_AFTER_CLOSE_SECONDS = 3600
KEYS_KEPT_SECONDS = 8 * 86400


MayRunAgain: TypeAlias = Callable[[Client, str, WorkflowExecution | None], Awaitable[bool]]
"""Is given a workflow's id, and its run unless the server has forgotten that."""


def prune_page(
    connection: Connection, table: ResultTable, after: str, may_run_again: MayRunAgain
) -> str:
    """Prune one page of runs. Return the cursor for the next page, or "" at the end."""
    namespace = connection.endpoint.namespace
    cutoff = table.now_seconds() - KEPT_AFTER_CLOSE_SECONDS
    while not after and table.forget_keys(table.now_seconds() - KEYS_KEPT_SECONDS):
        pass
    page = table.runs_before(namespace, cutoff, after=after)

    async def ask() -> list[bool]:
        return await asyncio.gather(
            *(_closed_before(connection, run, cutoff, may_run_again) for run in page)
        )

    for run, is_over in zip(page, run_blocking(ask()), strict=True):
        if is_over:
            table.delete_run(namespace, run.run_id)
    return page[-1].run_id if page else ""


async def _closed_before(
    connection: Connection, run: Run, cutoff: float, may_run_again: MayRunAgain
) -> bool:
    sdk = connection.client
    handle: Any = sdk.get_activity_handle(run.activity_id, run_id=run.run_id)
    if run.workflow_id:
        handle = sdk.get_workflow_handle(run.workflow_id, run_id=run.run_id)
    try:
        found = await unless_gone(handle.describe())
        if run.workflow_id and await may_run_again(sdk, run.workflow_id, found):
            return False
    except RPCError:
        return False
    return not found or bool(found.close_time and found.close_time.timestamp() <= cutoff)
