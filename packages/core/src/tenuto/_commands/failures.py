"""The `retry` command."""

import asyncio
import sys
from argparse import Namespace

from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError
from tqdm import tqdm

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.errors import TenutoError
from tenuto._base.loops import run_blocking
from tenuto._commands.console import Console, counted, printable
from tenuto._inspection import listings, retrying
from tenuto._inspection.manual_calls import explained

_AT_ONCE = 10


def run(app: Application, arguments: Namespace, console: Console) -> int:
    """Run a failed job again, or all that a query finds."""
    if arguments.id is not None:
        with explained(), translated(app.connection.endpoint):
            run_blocking(
                retrying.retry(app.connection.client, arguments.id, retrying.FAILED_OR_STOPPED)
            )
        console.tell(arguments, {"retried": [arguments.id]}, f"Enqueued {arguments.id} again.")
        return 0
    with translated(app.connection.endpoint):
        ids = run_blocking(_failed_jobs(app, arguments.query))
    if ids and not arguments.yes:
        _confirm(console, counted(len(ids), "failed job"))
    retried = run_blocking(_retry_all(app, ids, console))
    console.tell(arguments, {"retried": retried}, f"Enqueued {counted(len(retried), 'job')} again.")
    return int(len(retried) < len(ids))


async def _failed_jobs(app: Application, query: str) -> list[str]:
    """Find the ids to retry. Each is looked up, since the list lags and has earlier runs too."""
    sdk = app.connection.client
    runs = listings.all_runs(sdk, query, diagnosing=False)
    ids = {run.id: None async for run in runs if run.status in retrying.FAILED}
    with tqdm(ids, desc="Looking", unit=" jobs", leave=False, disable=None) as bar:
        return [id for id in bar if not await retrying.why_not(sdk, id, retrying.FAILED)]


def _confirm(console: Console, jobs: str) -> None:
    console.err.write(f"Retry {jobs}? [y/N]\n")
    console.err.flush()
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise TenutoError(
            f"The query finds {jobs}, and none was retried. --yes skips the question."
        )


async def _retry_all(app: Application, ids: list[str], console: Console) -> list[str]:
    waiting, retried = iter(ids), []

    async def work() -> None:
        for id in waiting:
            try:
                await retrying.retry(app.connection.client, id, retrying.FAILED)
                retried.append(id)
            except (TenutoError, RPCError, WorkflowAlreadyStartedError) as error:
                with tqdm.external_write_mode():
                    console.error(printable(f"{id}: {error}"))
            bar.update()

    with tqdm(total=len(ids), unit=" jobs", leave=False, disable=None) as bar:
        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    return retried
