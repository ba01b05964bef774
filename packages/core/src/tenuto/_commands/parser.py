"""The commands and their arguments."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from tenuto._application import Application
from tenuto._commands import check, outbox, worker
from tenuto._commands.console import Console
from tenuto._errors import TenutoError


def add_commands(parser: ArgumentParser, shared: Sequence[ArgumentParser] = ()) -> None:
    """`shared` holds the framework's own options, which may then follow any command."""

    def group_of(owner: ArgumentParser) -> Any:
        return owner.add_subparsers(metavar="COMMAND", required=True, parser_class=ArgumentParser)

    def add(group: Any, name: str, run: Callable[..., int | None]) -> ArgumentParser:
        summary = (run.__doc__ or "").partition("\n")[0]
        command: ArgumentParser = group.add_parser(
            name, help=summary, description=summary, parents=shared
        )
        command.set_defaults(run=run)
        return command

    commands = group_of(parser)
    add_worker_arguments(add(commands, "worker", worker.run))
    add(commands, "check", check.run).add_argument(
        "--connect", action="store_true", help="also ask the server"
    )

    group = group_of(commands.add_parser("outbox", help="See to requests that wait or failed."))
    add(group, "status", outbox.status).add_argument("--json", action="store_true")
    retry, discard = add(group, "retry", outbox.retry), add(group, "discard", outbox.discard)
    retry.add_argument("id", metavar="ID", nargs="?", help="as `status` shows it; all if left out")
    discard.add_argument("id", metavar="ID", help="as `status` shows it")
    add(group, "relay", outbox.relay).add_argument(
        "--once", action="store_true", help="send what is due, and exit"
    )


def add_worker_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(run=worker.run)
    parser.add_argument("queues", nargs="*", metavar="QUEUE", help="the queues to serve, or all")
    parser.add_argument(
        "--dev", action="store_true", help="start a local Temporal server, and --reload"
    )
    parser.add_argument("--reload", action="store_true", help="restart when the code changes")


def run_command(app: Application, arguments: Namespace, console: Console) -> int:
    """Returns the exit status. An error of Tenuto's own is its message, with no traceback."""
    try:
        return arguments.run(app, arguments, console) or 0
    except TenutoError as error:
        console.error(str(error))
        return 1
