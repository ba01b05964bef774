"""`retry`, `discard` and `list --failed`."""

import functools
import itertools
from argparse import Namespace
from collections.abc import Awaitable, Callable

from temporalio.client import Client

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.plurals import counted
from tenuto._client.bridge import iterate
from tenuto._commands import many
from tenuto._commands.console import Console, in_utc
from tenuto._features.jobs.names import activity_of
from tenuto._inspection import retrying
from tenuto._inspection.retrying import Outcome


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
    sdk = app.connection.client
    if many.is_for_many(arguments):
        return _retry_many(app, arguments, console)
    id, statuses = arguments.id, retrying.FAILED_OR_STOPPED
    outcome = many.asking(app, retrying.retry(sdk, id, statuses, despite_later_steps=arguments.yes))
    sentence = {
        Outcome.JOB: f"Enqueued {id} again.",
        Outcome.WORKFLOW: f"{id} goes on from the step that failed.",
        Outcome.REPLACED: f"A later job has done its work, so the failure of {id} is only removed.",
    }[outcome]
    is_replaced = outcome is Outcome.REPLACED
    ids = {"retried": [id] * (not is_replaced), "replaced": [id] * is_replaced}
    console.tell(arguments, ids, sentence)
    return 0


def _retry_many(app: Application, arguments: Namespace, console: Console) -> int:
    replaced = []

    async def retry_one(sdk: Client, failure: retrying.Failure) -> bool:
        if (outcome := await retrying.retry_one_of_many(sdk, failure)) is Outcome.REPLACED:
            replaced.append(failure.id)
        return outcome in (Outcome.JOB, Outcome.WORKFLOW)

    what, (ids, status) = _change(app, arguments, console, "Retry", retry_one)
    sentence = f"{'Enqueued' if what == 'job' else 'Started'} {counted(len(ids), what)} again."
    if replaced:
        sentence += f" Removed {counted(len(replaced), 'failure')} whose work a later job has done."
    console.tell(arguments, {"retried": ids, "replaced": replaced}, sentence)
    return status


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
