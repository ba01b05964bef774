"""Mounting the command line."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from tenuto._api.temporal import Temporal
from tenuto._commands import parser as commands
from tenuto._commands.console import Console, Stream


def add_commands(
    parser: ArgumentParser, shared: Sequence[ArgumentParser] = (), *, only_worker: bool = False
) -> None:
    """Add Tenuto's commands to a parser or, with `only_worker`, only the arguments of `worker`.

    `shared` holds the framework's own options, which may then follow any command.
    """
    commands.add_worker_arguments(parser) if only_worker else commands.add_commands(parser, shared)


def run_command(
    temporal: Temporal,
    arguments: Namespace | Sequence[str],
    *,
    program: str = "temporal",
    stdout: Stream | None = None,
    stderr: Stream | None = None,
) -> int:
    """Run a command, and return its exit status.

    `arguments` are what `add_commands`'s parser made, or the words that follow `program`.
    """
    if not isinstance(arguments, Namespace):
        description = "Run and inspect the app's Temporal workflows."
        parser = ArgumentParser(prog=program, description=description)
        add_commands(parser)
        arguments = parser.parse_args(arguments)
    return commands.run_command(temporal._application, arguments, Console(stdout, stderr))
