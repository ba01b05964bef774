"""`flask temporal`."""

from argparse import ArgumentParser

import click
from flask import current_app
from flask.cli import with_appcontext

from tenuto._commands.console import Console
from tenuto._commands.parser import add_commands, run_command


@click.command(
    "temporal",
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
@with_appcontext
def command(words: tuple[str, ...]) -> None:
    """Run and inspect the app's Temporal workflows."""
    parser = ArgumentParser(prog="flask temporal", description=command.help)
    add_commands(parser)
    arguments = parser.parse_args(words)
    raise SystemExit(run_command(current_app.extensions["tenuto"], arguments, Console()))
