"""All that needs attention in an app, for a terminal or a script."""

from dataclasses import dataclass, field

from tenuto._app.application import Application
from tenuto._app.rpc_errors import translated
from tenuto._base.durations import in_words
from tenuto._base.errors import TenutoError
from tenuto._base.loops import run_blocking
from tenuto._features.outbox.table import Counts
from tenuto._inspection import outbox
from tenuto._inspection.causes import Cause, causes_of
from tenuto._inspection.overview import overview
from tenuto._inspection.queues import Queue
from tenuto._inspection.reports import Summary
from tenuto._inspection.selection import Selection


@dataclass
class Status:
    problems: list[str] = field(default_factory=list)
    """What needs attention, in a sentence each."""
    queues: list[Queue] = field(default_factory=list)
    open: int = 0
    looked_at: int = 0
    stuck: list[Summary] = field(default_factory=list)
    failed_jobs: int = 0
    causes: list[Cause] = field(default_factory=list)
    """The latest failed jobs by cause, the most frequent first."""
    failed_workflows: list[Summary] = field(default_factory=list)
    has_more_failures: bool = False
    """Whether more workflows have failed in the last week than were examined."""
    paused: list[str] = field(default_factory=list)
    outbox: dict[str, float] | None = None


def status_of(app: Application) -> Status:
    """The database and the server are asked apart, since either may be down."""
    status = Status()
    try:
        with translated(app.connection.endpoint):
            run_blocking(_ask_the_server(app, status))
    except TenutoError as error:
        status.problems.append(str(error))
    try:
        with outbox.outage_explained(), outbox.tables_if_any(app) as tables:
            _note_the_outbox(outbox.total(tables) if tables else None, status)
    except TenutoError as error:
        status.problems.append(str(error))
    return status


async def _ask_the_server(app: Application, status: Status) -> None:
    found, say = await overview(app), status.problems.append
    status.queues, status.open, status.looked_at = found.queues, found.open, found.looked_at
    status.stuck, status.failed_jobs, status.paused = found.stuck, found.failed_jobs, found.paused
    status.causes, status.has_more_failures = (
        await causes_of(Selection(app)),
        found.has_more_failures,
    )
    status.failed_workflows = found.failed
    for queue in found.queues:
        if not queue.workers or queue.trouble:
            say(queue.trouble or f"No worker serves the queue {queue.name!r}.")
    for name in found.paused:
        say(f"{name} is paused. `resume {name}` lets it go on.")
    for name in found.still_held:
        say(f"Calls of {name} are still held. `resume {name}` releases them.")
    if found.failed_jobs:
        say(f"Failed jobs: {found.failed_jobs:,}. `list --failed` shows them.")
    if status.failed_workflows:
        say(f"Workflows that failed in the last week: {len(status.failed_workflows):,}.")
    if found.stuck:
        say(f"Stuck or retrying: {len(found.stuck):,} of the {found.looked_at:,} runs examined.")
    for each in found.schedules:
        what = "was paused by a failure" if each.schedule.state.paused else "is missing runs"
        say(f"The schedule {each.id!r} {what}.")


def _note_the_outbox(counts: Counts | None, status: Status) -> None:
    status.outbox = counts and counts._asdict()
    if counts and (counts.failed or counts.oldest_waiting_seconds > outbox.USUAL_SECONDS):
        status.problems.append(
            f"Requests in the outbox: {counts.failed:,} failed, and {counts.waiting:,} waiting for "
            f"up to {in_words(counts.oldest_waiting_seconds)}. `outbox status` says why."
        )
