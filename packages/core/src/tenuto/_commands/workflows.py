"""`list`, `describe`, `start`, `signal` and `query`."""

import itertools
import uuid
from argparse import Namespace
from collections.abc import Iterator

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.loops import run_blocking
from tenuto._base.plurals import counted
from tenuto._client.bridge import iterate
from tenuto._commands import many
from tenuto._commands.console import Console, in_utc, printable
from tenuto._commands.failures import list_failed
from tenuto._inspection import listings
from tenuto._inspection.finding import report_of_any
from tenuto._inspection.manual_calls import (
    explained,
    parse_arguments,
    start_by_name,
    typed_handle,
)
from tenuto._inspection.reports import Report, Step, Summary
from tenuto._inspection.selection import Selection
from tenuto._payloads.writing import write_json

_BAR_WIDTH = 24
_MOST_CHARACTERS = 10_000


def list_(app: Application, arguments: Namespace, console: Console) -> None:
    """List workflows and jobs, the newest first."""
    if arguments.failed or arguments.cause:
        list_failed(app, arguments, console)
        return
    runs = _summaries(many.selection(app, arguments), arguments.limit)
    if arguments.json:
        console.json_array(runs)
    else:
        rows = ((r.id, r.workflow, r.status, in_utc(r.started), r.stuck or "") for r in runs)
        console.table(("ID", "WORKFLOW", "STATUS", "STARTED", "STUCK"), rows)


def _summaries(chosen: Selection, limit: int | None) -> Iterator[Summary]:
    with translated(chosen.app.connection.endpoint):
        yield from itertools.islice(iterate(listings.chosen_runs(chosen)), limit)


def describe(app: Application, arguments: Namespace, console: Console) -> None:
    """Show a workflow or a job, its timeline and what it is waiting for."""
    with explained():
        found = run_blocking(report_of_any(app, arguments.id, arguments.run_id))
    if arguments.json:
        console.json(found)
        return
    run = found.summary
    facts = {
        "status": f"{run.status}, after {found.took}",
        "stuck": run.stuck,
        "lost": found.lost_workers and f"its worker {counted(found.lost_workers, 'time')}",
        "waits for": "; ".join(
            f"the semaphore {key!r}, held by {', '.join(ids) or 'none that is known'}"
            for key, ids in found.waits_for.items()
        ),
        "progress": found.progress and str(found.progress),
        "started": f"{in_utc(run.started)} on the queue {run.task_queue}",
        "run": run.run_id,
        "input": found.input and _brief(found.input),
        "result": None if found.result is None else _brief(found.result),
        "unreadable": found.unreadable,
        "UI": found.ui_url,
    }
    console.say(printable(f"{run.workflow} {run.id}"))
    for name, fact in facts.items():
        if fact:
            console.say(f"  {name:<10} {printable(fact)}")
    for index, line in enumerate(found.failure):
        console.say(f"  {'' if index else 'failure':<10} {printable(line)}")
    if found.timeline:
        console.say("")
        heads = ("TIMELINE", "KIND", "NAME", "STATUS", "TOOK", "ATTEMPTS", "LAST ERROR")
        console.table(heads, (_row(step, found) for step in found.timeline))


def _brief(value: object) -> str:
    text = write_json(value).decode()
    if len(text) <= _MOST_CHARACTERS:
        return text
    return f"{text[:_MOST_CHARACTERS]}... ({len(text):,} characters; --json gives them all)"


def start(app: Application, arguments: Namespace, console: Console) -> None:
    """Start a workflow, or enqueue an activity as a job."""
    args = parse_arguments(arguments.values)
    id = arguments.id or f"{arguments.name}-{uuid.uuid4().hex[:12]}"
    _ = app.registry  # An error in the app's own imports keeps its traceback.
    with explained():
        handle = start_by_name(app, arguments.name, args, id, arguments.task_queue)
        outcome: dict[str, object] = {"id": handle.id, "run_id": handle.run_id}
        if arguments.wait is not None:
            outcome["result"] = handle.result(timeout=arguments.wait)
    result = f" Its result: {write_json(outcome['result']).decode()}" if "result" in outcome else ""
    console.tell(arguments, outcome, f"Started {id}.{result}")


def signal(app: Application, arguments: Namespace, console: Console) -> None:
    """Send a signal."""
    args = parse_arguments(arguments.values)
    with explained():
        typed_handle(app, arguments.id).signal(arguments.name, *args)
    outcome = {"id": arguments.id, "signal": arguments.name}
    console.tell(arguments, outcome, f"Sent {arguments.name} to {arguments.id}.")


def query(app: Application, arguments: Namespace, console: Console) -> None:
    """Ask a query, and print its answer as JSON."""
    args = parse_arguments(arguments.values)
    with explained():
        console.json(typed_handle(app, arguments.id).query(arguments.name, *args))


def _row(step: Step, whole: Report) -> tuple[object, ...]:
    scale = _BAR_WIDTH / max(whole.seconds, 0.001)
    before = min(int(step.offset_seconds * scale), _BAR_WIDTH - 1)
    bar = (" " * before + "#" * max(round(step.seconds * scale), 1))[:_BAR_WIDTH]
    return (
        f"|{bar:<{_BAR_WIDTH}}|",
        step.kind,
        step.name,
        step.status,
        step.took,
        step.attempts or "",
        step.error or "",
    )
