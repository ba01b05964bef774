"""The `tenuto` program."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from tenuto._api.temporal import Temporal
from tenuto._base.errors import ConfigurationError
from tenuto._commands.console import Console
from tenuto._commands.parser import add_commands, run_command
from tenuto._definitions.discovery import import_named


def main() -> int:
    parser = ArgumentParser(prog="tenuto", description="Run and inspect an app's workflows.")
    parser.add_argument(
        "--app",
        required=True,
        metavar="MODULE:ATTRIBUTE",
        help="where the app's Temporal object is, such as main:temporal",
    )
    add_commands(parser)
    arguments = parser.parse_args()
    console = Console()
    try:
        return run_command(_load(arguments.app)._application, arguments, console)
    except ConfigurationError as error:
        console.error(str(error))
        return 1


def _load(path: str) -> Temporal:
    module_name, _, attribute = path.partition(":")
    sys.path.insert(0, str(Path.cwd()))  # As uvicorn and flask do.
    module = import_named(module_name.removesuffix(".py").replace("/", "."), "--app")
    found = getattr(module, attribute or "temporal", None)
    if isinstance(found, Temporal):
        return found
    others = [name for name, value in vars(module).items() if issubclass(type(value), Temporal)]
    advice = f"Try --app {module.__name__}:{others[0]}." if others else "That module has none."
    raise ConfigurationError(f"--app {path} is not a Temporal object. {advice}")
