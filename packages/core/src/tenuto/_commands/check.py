"""The `check` command."""

from argparse import Namespace

from tenuto._app.application import Application
from tenuto._base.loops import run_blocking
from tenuto._base.plurals import counted
from tenuto._commands.console import Console
from tenuto._worker.checks.offline import check
from tenuto._worker.checks.server import check_server
from tenuto._worker.feature import features_of


def run(app: Application, arguments: Namespace, console: Console) -> int:
    """Validate the settings, the definitions and their wiring."""
    problems = check(app)
    if arguments.connect and not any(problem.is_error for problem in problems):
        problems += [problem for each in features_of(app) for problem in each.check_connected(app)]
        problems += run_blocking(check_server(app))
        console.say(f"Temporal at {app.endpoint.address} serves {app.endpoint.namespace!r}.")
    for problem in problems:
        console.say(str(problem))
    if any(problem.is_error for problem in problems):
        return 1
    if not app.registry.queues:
        console.say("Discovery found no workflow or activity. Name yours in the modules setting.")
    activities = sum(not each.is_an_alias for each in app.registry.activities)
    console.say(
        f"No errors in {counted(len(app.registry.workflows), 'workflow')} and "
        f"{counted(activities, 'activity', 'activities')} "
        f"on {counted(len(app.queues), 'queue')}."
    )
    return 0
