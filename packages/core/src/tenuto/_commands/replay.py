"""`export` and `replay`."""

import asyncio
import logging
import re
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from temporalio.client import WorkflowHistory
from tqdm import tqdm

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.errors import TenutoError
from tenuto._base.plurals import counted
from tenuto._base.problems import refuse_errors
from tenuto._commands.console import Console, printable
from tenuto._inspection import histories
from tenuto._inspection.replayer import replaying
from tenuto._worker.checks.offline import check


def export(app: Application, arguments: Namespace, console: Console) -> None:
    """Save the histories of the open workflows."""

    async def save_all(progress: object) -> int:
        count = 0
        async for run_id, history in _from_server(app, arguments.query, progress):
            histories.save(history, run_id, arguments.directory)
            count += 1
        return count

    _ = app.registry
    try:
        arguments.directory.mkdir(parents=True, exist_ok=True)
        with _progress(console) as progress:
            count = asyncio.run(save_all(progress))
    except OSError as error:
        raise TenutoError(f"Can't write to {arguments.directory}: {error.strerror}") from None
    console.say(f"Saved {counted(count, 'history', 'histories')} in {arguments.directory}")


def replay(app: Application, arguments: Namespace, console: Console) -> int:
    """Replay saved histories, or the server's open workflows, against this code."""
    refuse_errors(check(app))
    if not (app.registry.workflows or app.registry.declared):
        raise TenutoError("Discovery found no workflow to replay with.")
    if arguments.directory and arguments.query:
        raise TenutoError("--query is for the server's workflows, not for saved ones.")
    failures: list[str] = []

    def fail(what: str) -> None:
        failures.append(what)
        with tqdm.external_write_mode():
            console.say(f"FAILED {printable(what)}")

    async def replay_all(progress: object) -> int:
        passed = 0
        source = _from_server(app, arguments.query, progress)
        if arguments.directory:
            source = _from_files(arguments.directory, progress, fail)
        async with replaying(app) as run:
            async for origin, history in source:
                if error := await run(history):
                    fail(f"{history.workflow_id} ({origin}): {_divergence(error)}")
                else:
                    passed += 1
        return passed

    logging.disable(logging.ERROR)  # Each failure is reported once, here.
    try:
        with _progress(console) as progress:
            passed = asyncio.run(replay_all(progress))
    finally:
        logging.disable(logging.NOTSET)
    if not (passed or failures):
        raise TenutoError("No history was found, so nothing was checked.")
    console.say(f"{passed:,} replayed, {len(failures):,} failed")
    return 1 if failures else 0


async def _from_server(
    app: Application, query: str | None, progress: Any
) -> AsyncIterator[tuple[str, WorkflowHistory]]:
    sdk, query = app.connection.client, histories.query_for(app, query)
    with translated(app.connection.endpoint):
        progress.reset((await sdk.count_workflows(query)).count)
        async for run in sdk.list_workflows(query, page_size=100):
            yield run.run_id, await histories.fetch(app, run)
            progress.update()


async def _from_files(
    place: Path, progress: Any, fail: Any
) -> AsyncIterator[tuple[str, WorkflowHistory]]:
    if not place.exists():
        raise TenutoError(f"{place} does not exist.")
    paths = [place] if place.is_file() else sorted(place.rglob("*.[jJ][sS][oO][nN]"))
    progress.reset(len(paths))
    for path in paths:
        try:
            history = histories.load(path)
        except (OSError, ValueError) as error:
            fail(f"{path} is damaged: {error}")
        else:
            yield str(path), history
        progress.update()


@contextmanager
def _progress(console: Console) -> Iterator[object]:
    with tqdm(unit=" histories", leave=False, disable=None) as bar:  # Shown on a terminal only.
        yield bar


def _divergence(error: Exception) -> str:
    """The messages inside the Rust debug text that the SDK reports."""
    messages = re.findall(r'message: "((?:[^"\\]|\\.)+)"', str(error)) or [str(error)]
    return ": ".join(messages).replace('\\"', '"').replace("\\'", "'")[:1000]
