"""`schedules plan` and `schedules apply`."""

from argparse import Namespace

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.loops import run_blocking
from tenuto._base.problems import refuse_errors
from tenuto._commands.console import Console, printable
from tenuto._features.schedules import planning
from tenuto._features.schedules.checking import check_schedules
from tenuto._worker.checks.default_queue import check_default_queue


def plan(app: Application, arguments: Namespace, console: Console) -> None:
    """Show how the server's schedules differ from the declared ones."""
    _run(app, console, apply=False)


def apply(app: Application, arguments: Namespace, console: Console) -> None:
    """Create, update and delete this app's schedules. A pause is kept."""
    _run(app, console, apply=True)


def _run(app: Application, console: Console, *, apply: bool) -> None:
    refuse_errors(check_schedules(app))
    with translated(app.connection.endpoint):
        refuse_errors(run_blocking(check_default_queue(app, claims_it=apply)))
        changes = run_blocking(planning.plan(app))
        for change in changes:
            if apply:
                run_blocking(planning.apply(app, change))
            differences = f" ({', '.join(change.differences)})" if change.differences else ""
            console.say(f"{change.verb}{'d' * apply} {printable(change.id)}{differences}")
    if not changes:
        console.say("No changes.")
