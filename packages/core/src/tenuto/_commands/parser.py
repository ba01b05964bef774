"""The commands and their arguments."""

import functools
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tenuto._app.application import Application
from tenuto._base.errors import TenutoError
from tenuto._commands import (
    check,
    deleting,
    failures,
    many,
    outbox,
    pausing,
    replay,
    schedules,
    status,
    stopping,
    worker,
    workflows,
)
from tenuto._commands.argument_types import duration, positive, size
from tenuto._commands.console import Console
from tenuto._commands.probes import listen_address


def add_commands(parser: ArgumentParser, shared: Sequence[ArgumentParser] = ()) -> None:
    """Add the commands. `shared` holds the framework's options, which may follow any command."""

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
        "--connect", action="store_true", help="also ask the server and the database"
    )

    _add_workflow_commands(functools.partial(add, commands))

    group = group_of(
        commands.add_parser("schedules", help="Keep the server's schedules as declared.")
    )
    add(group, "plan", schedules.plan)
    add(group, "apply", schedules.apply)

    export, gate = add(commands, "export", replay.export), add(commands, "replay", replay.replay)
    export.add_argument("directory", metavar="DIR", type=Path)
    gate.add_argument("directory", metavar="DIR", type=Path, nargs="?", help="a directory or file")
    for command in (export, gate):
        command.add_argument("--query", help="a visibility query, in place of the open workflows")

    group = group_of(commands.add_parser("outbox", help="Manage waiting and failed requests."))
    add(group, "status", outbox.status).add_argument("--json", action="store_true")
    resend, discard = add(group, "retry", outbox.retry), add(group, "discard", outbox.discard)
    which = resend.add_mutually_exclusive_group()
    which.add_argument("id", metavar="ID", nargs="?", help="an ID from `status` (default: all)")
    which.add_argument(
        "--namespace", metavar="NAME", help="move the requests for that namespace to this app's"
    )
    discard.add_argument("id", metavar="ID", help="an ID from `status`")
    add(group, "relay", outbox.relay).add_argument(
        "--once", action="store_true", help="send what is due, and exit"
    )


def _add_workflow_commands(add: Callable[[str, Callable[..., int | None]], ArgumentParser]) -> None:
    def command(name: str, run: Callable[..., int | None], *positions: str) -> ArgumentParser:
        parser = add(name, run)
        for position in positions:
            parser.add_argument(position, metavar=position.upper())
        if "name" in positions:
            parser.add_argument("values", metavar="JSON", nargs="*", help="the arguments, in JSON")
        parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
        return parser

    listing = command("list", workflows.list_)
    many.add_choosers(listing, by_cause=True)
    listing.add_argument("--failed", action="store_true", help="the failed jobs that are kept")
    listing.add_argument("--limit", type=_at_least_zero, metavar="N")
    command("describe", workflows.describe, "id").add_argument("--run-id", help="default: latest")
    start = command("start", workflows.start, "name")
    start.add_argument("--id", help="the workflow id (default: a new one)")
    start.add_argument("--task-queue", metavar="QUEUE", help="for another service's workflow")
    start.add_argument(
        "--wait", type=duration, metavar="DURATION", help="wait, and print the result"
    )
    command("signal", workflows.signal, "id", "name")
    command("query", workflows.query, "id", "name")

    def for_one_or_many(name: str, run: Callable[..., int], *, by_cause: bool) -> ArgumentParser:
        parser = command(name, run)
        parser.add_argument("id", metavar="ID", nargs="?")
        many.add_choosers(parser, by_cause=by_cause)
        parser.add_argument("--yes", action="store_true", help="don't ask before changing many")
        return parser

    for_one_or_many("cancel", stopping.cancel, by_cause=False)
    ending = for_one_or_many("terminate", stopping.terminate, by_cause=False)
    ending.add_argument("--reason", help="for the history")
    for_one_or_many("retry", failures.retry, by_cause=True)
    for_one_or_many("discard", failures.discard, by_cause=True)
    for_one_or_many("delete", deleting.run, by_cause=False)
    command("status", status.run)
    command("pause", pausing.pause, "activity")
    command("resume", pausing.resume, "activity")


def _at_least_zero(text: str) -> int:
    return max(int(text), 0)


def add_worker_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(run=worker.run)
    parser.add_argument("queues", nargs="*", metavar="QUEUE", help="the queues to serve, or all")
    parser.add_argument(
        "--dev", action="store_true", help="start a local Temporal server, and --reload"
    )
    parser.add_argument("--reload", action="store_true", help="restart when the code changes")
    parser.add_argument(
        "--processes", type=positive, metavar="N", help="run that many workers under one supervisor"
    )
    parser.add_argument(
        "--max-activities",
        type=positive,
        metavar="N",
        help="replace a worker after that many attempts",
    )
    parser.add_argument(
        "--max-memory", type=size, metavar="SIZE", help="a worker's memory limit, such as 512MB"
    )
    for option, what in (("--health", "/live and /ready"), ("--metrics", "Prometheus's /metrics")):
        parser.add_argument(option, type=listen_address, metavar="HOST:PORT", help=f"serve {what}")


def run_command(app: Application, arguments: Namespace, console: Console) -> int:
    """Run a command and return its exit status. A TenutoError prints with no traceback."""
    try:
        return arguments.run(app, arguments, console) or 0
    except TenutoError as error:
        console.error(str(error))
        return 1
    except BrokenPipeError:  # As in `list | head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
