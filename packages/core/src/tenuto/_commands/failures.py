"""`retry`, `discard` and `list --failed`."""

import functools
import itertools
from argparse import Namespace
from collections.abc import Awaitable, Callable

from temporalio.client import Client

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._client.bridge import iterate
from tenuto._commands import many
from tenuto._commands.console import Console, counted, in_utc
from tenuto._features.jobs.names import activity_of
from tenuto._inspection import retrying


def list_failed(app: Application, arguments: Namespace, console: Console) -> None:
    with translated(app.connection.endpoint):
        jobs = iterate(many.selection(app, arguments).failures())
        jobs = itertools.islice(jobs, arguments.limit)
        if arguments.json:
            console.json_array(jobs)
        else:
            rows = ((job.id, job.name, in_utc(job.failed), job.attempts, job.cause) for job in jobs)
            console.table(("ID", "JOB", "FAILED", "ATTEMPTS", "CAUSE"), rows)


def retry(app: Application, arguments: Namespace, console: Console) -> int:
    """Run a failed job again, or a workflow on from its failed step."""
    if many.is_for_many(arguments):
        what, (ids, status) = _change(app, arguments, console, "Retry", retrying.retry_one_of_many)
        verb = "Enqueued" if what == "job" else "Started"
        console.tell(arguments, {"retried": ids}, f"{verb} {counted(len(ids), what)} again.")
        return status
    id, sdk = arguments.id, app.connection.client
    statuses, is_sure = retrying.FAILED_OR_STOPPED, arguments.yes
    is_a_job = many.asking(app, retrying.retry(sdk, id, statuses, despite_later_steps=is_sure))
    sentence = f"Enqueued {id} again." if is_a_job else f"{id} goes on from the step that failed."
    console.tell(arguments, {"retried": [id]}, sentence)
    return 0


def discard(app: Application, arguments: Namespace, console: Console) -> int:
    """Give up a failed job, so that it needs no more attention."""
    if many.is_for_many(arguments):
        _, (ids, status) = _change(app, arguments, console, "Discard", retrying.discard_one_of_many)
    else:
        count = many.asking(app, retrying.discard(app.connection.client, arguments.id))
        ids, status = [arguments.id] * count, 0
    console.tell(arguments, {"discarded": ids}, f"Discarded {counted(len(ids), 'failure')}.")
    return status


def _change(
    app: Application,
    arguments: Namespace,
    console: Console,
    verb: str,
    change: Callable[[Client, retrying.Failure], Awaitable[bool]],
) -> tuple[str, many.Outcome]:
    chosen = many.selection(app, arguments)
    failures = many.asking(app, retrying.failures_in(chosen))
    are_jobs = all(activity_of(each) or each in app.registry.declared for each in chosen.types)
    what = "job" if are_jobs else "run"
    many.confirm(arguments, console, verb, len(failures), f"failed {what}")
    change_one = functools.partial(change, app.connection.client)
    return what, many.change_all(app, console, failures, change_one)
