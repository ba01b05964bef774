"""The `status` command."""

from argparse import Namespace
from collections.abc import Sequence

from tenuto._app.application import Application
from tenuto._base.durations import in_words
from tenuto._base.plurals import counted
from tenuto._commands.console import Console, in_utc, printable
from tenuto._inspection.status import Status, status_of

_MOST_ROWS = 10


def run(app: Application, arguments: Namespace, console: Console) -> int:
    """Say what needs attention, and exit with 1 if anything does."""
    status = status_of(app)
    if arguments.json:
        console.json(status)
    else:
        _show(status, console)
    return int(bool(status.problems))


def _show(status: Status, console: Console) -> None:
    def table(heads: Sequence[str], rows: Sequence[Sequence[object]], most: int) -> None:
        if rows:
            console.say("")
            console.table(heads, rows[:most])
        if len(rows) > most:
            console.say(f"... and {len(rows) - most:,} more")

    for line in status.problems or ["Nothing needs attention."]:
        console.say(printable(line))
    if status.looked_at < status.open:
        runs = counted(status.open, "open run")
        console.say(f"{status.looked_at:,} of {runs} were examined. `list` examines all.")
    if status.has_more_failures:
        console.say("Only the latest failed workflows were examined.")
    queues = [
        (q.name, q.workers, f"{q.backlog:,}", in_words(q.oldest_seconds) if q.backlog else "")
        for q in status.queues
    ]
    table(("QUEUE", "WORKERS", "BACKLOG", "OLDEST"), queues, len(queues))
    causes = [(each.job, f"{each.count:,}", each.cause) for each in status.causes]
    table(("FAILED JOB", "COUNT", "CAUSE"), causes, _MOST_ROWS)
    failed = [(r.id, r.workflow, in_utc(r.closed or r.started)) for r in status.failed_workflows]
    table(("FAILED WORKFLOW", "TYPE", "FAILED"), failed, _MOST_ROWS)
    table(("STUCK", "TYPE", "WHY"), [(r.id, r.workflow, r.stuck) for r in status.stuck], _MOST_ROWS)
