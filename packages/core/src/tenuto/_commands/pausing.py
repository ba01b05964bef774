"""`pause` and `resume`."""

from argparse import Namespace

from tenuto._app.application import Application
from tenuto._base.plurals import counted
from tenuto._commands import many
from tenuto._commands.console import Console
from tenuto._inspection.pausing import Pause

_MOST_NAMED = 20


def pause(app: Application, arguments: Namespace, console: Console) -> int:
    """Let no new attempt of an activity begin, until it is resumed."""
    own = Pause.of(app, arguments.activity)
    many.asking(app, own.begin())
    if not arguments.json:
        console.say(f"Paused {own.activity}. Local and standalone calls of it can't be held.")
    runs = many.asking(app, own.may_be_running())
    ids, status = many.change_all(app, console, runs, own.is_running_in)
    named = ", ".join(ids[:_MOST_NAMED] + ["..."] * (len(ids) > _MOST_NAMED))
    sentence = f"It is still running in {counted(len(ids), 'run')}, and may finish: {named}"
    outcome = {"paused": own.activity, "running": ids}
    console.tell(arguments, outcome, sentence if ids or status else "No attempt of it is running.")
    return status


def resume(app: Application, arguments: Namespace, console: Console) -> int:
    """Let a paused activity go on."""
    own, released, status = Pause.of(app, arguments.activity), list[str](), 0
    was_paused = many.asking(app, own.end())
    while not status:  # The server's list lags, so look until nothing more is found.
        ids, status = many.change_all(
            app, console, many.asking(app, own.may_be_held()), own.release
        )
        released += ids
        if not ids:
            break
    sentence = f"Resumed {own.activity}, which {counted(len(released), 'run')} had waited for."
    if not (was_paused or released):
        sentence = f"{own.activity} was not paused. `status` says what is."
    console.tell(arguments, {"resumed": own.activity, "released": released}, sentence)
    return status
