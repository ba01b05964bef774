"""What `check` and a starting worker verify, with no network."""

import traceback
from collections.abc import Iterator

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._base.loops import is_on_loop, run_blocking
from tenuto._base.problems import Problem
from tenuto._sdk.declarations import load_in_runner
from tenuto._worker.checks.definitions import check_definitions
from tenuto._worker.feature import features_of


def check(app: Application) -> list[Problem]:
    """This needs no network. An error in the app's own imports is raised as it is."""
    try:
        _ = app.connection, app.sandbox
        found = [
            *check_definitions(app.registry, own_converter=app.settings.data_converter is None),
            *app.wiring.problems,
            *(problem for each in features_of(app) for problem in each.check(app)),
            *(_check_sandbox(app) if is_on_loop() else run_blocking(_check_sandbox_on_loop(app))),
        ]
    except ConfigurationError as error:
        return [Problem("E001", str(error))]
    return list(dict.fromkeys(found))  # An activity is checked under each of its names.


async def _check_sandbox_on_loop(app: Application) -> list[Problem]:
    return list(_check_sandbox(app))  # The SDK makes a workflow only where a loop is running.


def _check_sandbox(app: Application) -> Iterator[Problem]:
    runner = app.settings.worker_options.get("workflow_runner") or app.sandbox
    for record in app.registry.workflows:
        try:
            load_in_runner(runner, record.cls)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.name == "<module>" and frame.line]
            place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
            yield Problem(
                "E009",
                f"{record.where} can't be loaded in the sandbox, which runs its module again for "
                f"every workflow{place}: {error}",
            )
