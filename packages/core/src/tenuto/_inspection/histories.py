"""Histories in files and on the server."""

import json
import re
from pathlib import Path

from temporalio.client import WorkflowExecution, WorkflowHistory

from tenuto._app.application import Application
from tenuto._app.visibility import quoted
from tenuto._base import private_files
from tenuto._base.side_queues import features_queue, lines_queue


def query_for(app: Application, query: str | None) -> str:
    """Limit a query to this app's queues. The default query finds the open workflows."""
    own = app.queues or [app.settings.task_queue]
    queues = ", ".join(map(quoted, [*own, *map(features_queue, own), *map(lines_queue, own)]))
    return f"TaskQueue IN ({queues}) AND ({query or 'ExecutionStatus = ' + quoted('Running')})"


async def fetch(app: Application, run: WorkflowExecution) -> WorkflowHistory:
    handle = app.connection.client.get_workflow_handle(run.id, run_id=run.run_id)
    return await handle.fetch_history()


def save(history: WorkflowHistory, run_id: str, directory: Path) -> None:
    """Save a history in the Temporal CLI's format.

    An id may hold anything, so the file's name only resembles it.
    """
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", history.workflow_id)[:100]
    with private_files.create(directory / f"{name}.{run_id}.json") as file:
        file.write(history.to_json().encode())


def load(path: Path) -> WorkflowHistory:
    """Read a history from a JSON file. Raises OSError or ValueError."""
    saved = json.loads(path.read_bytes())  # Bytes, to read PowerShell's UTF-16 too.
    try:
        history = WorkflowHistory.from_json(
            path.stem, {"events": saved} if isinstance(saved, list) else saved
        )
        _ = history.run_id
    except Exception as error:  # The SDK's reader raises errors of many types.
        raise ValueError(f"not a workflow's history ({error})") from None
    started = history.events[0].workflow_execution_started_event_attributes
    return WorkflowHistory(started.workflow_id or path.stem, history.events)
