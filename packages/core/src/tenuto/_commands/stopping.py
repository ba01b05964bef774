"""`cancel` and `terminate`."""

from argparse import Namespace
from collections.abc import Awaitable, Callable

from temporalio.client import WorkflowExecution

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.loops import run_blocking
from tenuto._base.plurals import counted
from tenuto._commands import many
from tenuto._commands.console import Console
from tenuto._inspection import stopping
from tenuto._inspection.manual_calls import explained, open_handle
from tenuto._inspection.selection import OPEN


def cancel(app: Application, arguments: Namespace, console: Console) -> int:
    """Ask a workflow or a job to stop."""
    if many.is_for_many(arguments):
        sdk = app.connection.client
        ids, status = _stop(app, arguments, console, "Cancel", lambda r: stopping.cancel(sdk, r))
        console.tell(arguments, {"cancelled": ids}, f"Asked {counted(len(ids), 'run')} to stop.")
        return status
    with explained(), translated(app.connection.endpoint, arguments.id):
        run_blocking(open_handle(app, arguments.id).cancel())
    console.tell(arguments, {"id": arguments.id}, f"Asked {arguments.id} to stop.")
    return 0


def terminate(app: Application, arguments: Namespace, console: Console) -> int:
    """End a workflow or a job at once, without letting it clean up."""
    if many.is_for_many(arguments):
        sdk, reason = app.connection.client, arguments.reason
        ids, status = _stop(
            app, arguments, console, "Terminate", lambda run: stopping.terminate(sdk, run, reason)
        )
        console.tell(arguments, {"terminated": ids}, f"Terminated {counted(len(ids), 'run')}.")
        return status
    with explained(), translated(app.connection.endpoint, arguments.id):
        run_blocking(open_handle(app, arguments.id).terminate(reason=arguments.reason))
    console.tell(arguments, {"id": arguments.id}, f"Terminated {arguments.id}.")
    return 0


def _stop(
    app: Application,
    arguments: Namespace,
    console: Console,
    verb: str,
    stop: Callable[[WorkflowExecution], Awaitable[bool]],
) -> many.Outcome:
    async def find() -> list[WorkflowExecution]:
        return [run async for run in many.selection(app, arguments).runs(OPEN)]

    runs = many.asking(app, find())
    many.confirm(arguments, console, verb, len(runs), "open run")
    return many.change_all(app, console, runs, stop)
