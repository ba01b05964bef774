"""The `delete` command."""

from argparse import Namespace

from tenuto._app.application import Application
from tenuto._base.plurals import counted
from tenuto._commands import many
from tenuto._commands.console import Console
from tenuto._inspection.erasing import NEVER_REACHED, Eraser


def run(app: Application, arguments: Namespace, console: Console) -> int:
    """Erase closed work: its histories, results, outbox rows and stored payloads."""
    eraser = Eraser(app)
    if many.is_for_many(arguments):
        runs = many.asking(app, eraser.chosen_runs(many.selection(app, arguments)))
        many.confirm(arguments, console, "Delete", len(runs), "run")
        ids, status = many.change_all(app, console, runs, eraser.erase_run)
        what = counted(len(ids), "run")
    else:
        many.asking(app, eraser.erase_id(arguments.id))
        ids, status, what = [arguments.id], 0, arguments.id
    left = [*eraser.out_of_reach, NEVER_REACHED]
    sentence = " ".join([f"Deleted {what}. The server takes about a minute to follow.", *left])
    console.tell(arguments, {"deleted": ids, "out_of_reach": left}, sentence)
    return status
