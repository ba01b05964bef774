"""`list`, `describe`, `start`, `signal`, `query` and `cancel`."""

import itertools
import uuid
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime

from tenuto._app.application import Application
from tenuto._base.loops import run_blocking
from tenuto._client.async_client import AsyncClient
from tenuto._client.client import Client
from tenuto._commands.console import Console, printable
from tenuto._inspection import listings
from tenuto._inspection.manual_calls import cancel_open, explained, parse_arguments, typed_handle
from tenuto._inspection.reports import Report, Step, Summary, report
from tenuto._payloads.writing import write_json

_BAR_WIDTH = 24


def list_(app: Application, arguments: Namespace, console: Console) -> None:
    """List workflows, the newest first."""
    runs = _summaries(Client(AsyncClient(app)), arguments.query, arguments.limit)
    if arguments.json:
        console.json_array(runs)
    else:
        rows = ((r.id, r.workflow, r.status, _time(r.started), r.stuck or "") for r in runs)
        console.table(("ID", "WORKFLOW", "STATUS", "STARTED", "STUCK"), rows)


def _summaries(client: Client, query: str | None, limit: int | None) -> Iterator[Summary]:
    runs = client.list_workflows(query, limit=limit)
    while page := list(itertools.islice(runs, listings.PAGE_SIZE)):
        yield from client.run(listings.summaries(client.sdk, page))


def describe(app: Application, arguments: Namespace, console: Console) -> None:
    """Show a workflow, its timeline and what it is waiting for."""
    with explained():
        found = run_blocking(report(app, arguments.id, arguments.run_id))
    if arguments.json:
        console.json(found)
        return
    run = found.summary
    facts = {
        "status": f"{run.status}, after {found.took}",
        "stuck": run.stuck,
        "started": f"{_time(run.started)} on the queue {run.task_queue}",
        "run": run.run_id,
        "input": found.input and write_json(found.input).decode(),
        "result": None if found.result is None else write_json(found.result).decode(),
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


def start(app: Application, arguments: Namespace, console: Console) -> None:
    """Start a workflow."""
    args = parse_arguments(arguments.values)
    id = arguments.id or f"{arguments.name}-{uuid.uuid4().hex[:12]}"
    _ = app.registry  # An error in the app's own imports keeps its traceback.
    with explained():
        handle = Client(AsyncClient(app)).start_workflow(
            arguments.name, *args, id=id, task_queue=arguments.task_queue
        )
        outcome = {"id": handle.id, "run_id": handle.run_id}
        if arguments.wait is not None:
            outcome["result"] = handle.result(timeout=arguments.wait)
    result = f" Its result: {write_json(outcome['result']).decode()}" if "result" in outcome else ""
    _tell(arguments, console, outcome, f"Started {id}.{result}")


def signal(app: Application, arguments: Namespace, console: Console) -> None:
    """Send a signal."""
    args = parse_arguments(arguments.values)
    with explained():
        typed_handle(app, arguments.id).signal(arguments.name, *args)
    outcome = {"id": arguments.id, "signal": arguments.name}
    _tell(arguments, console, outcome, f"Sent {arguments.name} to {arguments.id}.")


def query(app: Application, arguments: Namespace, console: Console) -> None:
    """Ask a query, and print its answer as JSON."""
    args = parse_arguments(arguments.values)
    with explained():
        console.json(typed_handle(app, arguments.id).query(arguments.name, *args))


def cancel(app: Application, arguments: Namespace, console: Console) -> None:
    """Ask a workflow to stop."""
    with explained():
        cancel_open(Client(AsyncClient(app)).get_workflow_handle(arguments.id))
    _tell(arguments, console, {"id": arguments.id}, f"Asked {arguments.id} to stop.")


def _tell(arguments: Namespace, console: Console, outcome: object, sentence: str) -> None:
    if arguments.json:
        console.json(outcome)
    else:
        console.say(printable(sentence))


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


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
