"""What the commands that change many runs share: choosing, asking, and a progress bar."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import NamedTuple, Protocol, TypeVar

from tqdm import tqdm

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.errors import TenutoError
from tenuto._base.generics import T
from tenuto._base.loops import run_blocking
from tenuto._base.plurals import counted
from tenuto._commands.console import Console, printable
from tenuto._inspection import bulk
from tenuto._inspection.manual_calls import explained
from tenuto._inspection.selection import Selection


class Identified(Protocol):
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=Identified)


class Outcome(NamedTuple):
    changed: list[str]
    status: int
    """The command's exit status."""


def add_choosers(parser: ArgumentParser, *, by_cause: bool = False) -> None:
    parser.add_argument("--type", action="append", metavar="NAME", help="a workflow or an activity")
    parser.add_argument(
        "--context", action="append", type=_pair, metavar="KEY=VALUE", help="such as tenant=acme"
    )
    parser.add_argument("--query", type=_text, help="a visibility query, as in Temporal's UI")
    if by_cause:
        parser.add_argument("--cause", type=_text, metavar="TEXT", help="a part of a job's error")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as tenant=acme")
    return key.strip(), value


def _text(text: str) -> str:
    if not text.strip():  # As from a variable that was never set. It would match everything.
        raise ArgumentTypeError("it is empty")
    return text


def selection(app: Application, arguments: Namespace) -> Selection:
    context = dict(pairs := arguments.context or ())
    if len(context) < len(set(pairs)):
        raise TenutoError("Work has one value for each key, so give --context each key once.")
    cause = getattr(arguments, "cause", None)
    return Selection(app, arguments.query, arguments.type or (), context, cause)


def is_for_many(arguments: Namespace) -> bool:
    choosers = [name for name in ("type", "context", "query", "cause") if name in arguments]
    is_chosen = any(getattr(arguments, name) for name in choosers)
    if is_chosen == (arguments.id is not None):
        options = ", ".join(f"--{name}" for name in choosers)
        raise TenutoError(f"Give either an ID, or some of {options}.")
    return is_chosen


def asking(app: Application, work: Coroutine[object, object, T]) -> T:
    """Run calls to the server, whose errors become the command's."""
    with explained(), translated(app.connection.endpoint):
        return run_blocking(work)


def confirm(arguments: Namespace, console: Console, verb: str, count: int, what: str) -> None:
    if count and not arguments.yes:
        console.err.write(f"{verb} {counted(count, what)}? [y/N]\n")
        console.err.flush()
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise TenutoError(
                f"That chooses {counted(count, what)}, and nothing was done. "
                "--yes skips the question."
            )


def change_all(
    app: Application,
    console: Console,
    items: Sequence[Item],
    change: Callable[[Item], Awaitable[bool]],
) -> Outcome:
    changed, errors = [], []

    def tell(item: Item, outcome: bool | TenutoError) -> None:
        if isinstance(outcome, TenutoError):
            errors.append(outcome)
            with tqdm.external_write_mode():
                console.error(printable(f"{item.id}: {outcome}"))
        elif outcome:
            changed.append(item.id)
        bar.update()

    try:
        with tqdm(total=len(items), unit="", leave=False, disable=None) as bar:
            run_blocking(bulk.for_each(app, items, change, tell))
    except (KeyboardInterrupt, TenutoError) as stop:
        why = str(stop) or "Interrupted"
        console.error(f"{why}. The same command goes on with the rest.")
        return Outcome(changed, 130 if isinstance(stop, KeyboardInterrupt) else 1)
    return Outcome(changed, int(bool(errors)))
