"""The overview, which says what needs attention, and what it has not seen."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from tenuto._base.errors import TenutoError
from tenuto._base.plurals import counted
from tenuto._dashboard import wording
from tenuto._dashboard.looks import Sight, look
from tenuto._dashboard.pages import schedules
from tenuto._dashboard.visits import Context, View, Visit
from tenuto._inspection import outbox
from tenuto._inspection.causes import in_general
from tenuto._inspection.overview import Glance, Overview, glance, overview
from tenuto._inspection.reports import Summary
from tenuto._inspection.situations import Situation

_GLANCE_SECONDS, _EXAMINATION_SECONDS = 4, 0.4
_LONG_WAIT_SECONDS = 300
_MOST_ROWS = 10


class Problem(NamedTuple):
    tone: str
    text: str
    link: str = ""
    page: str = ""
    query: Context | None = None


def show(visit: Visit) -> View:
    app, deep = visit.app, Sight[Overview]()
    quick = look(app, "glance", functools.partial(glance, app)).sight(_GLANCE_SECONDS)
    problems = [Problem("bad", quick.problem)] if quick.problem else []
    if quick.value:
        deep = look(app, "overview", functools.partial(overview, app)).sight(_EXAMINATION_SECONDS)
        problems += _at_a_glance(quick.value)
    unseen = [*_unseen(visit, quick, deep)]
    if visit.may("view", "outboxrequest"):  # An outage fills the outbox, so always look at it.
        problems += _in_the_outbox(visit, unseen)
    stuck, failed = list[list[Summary]](), list[Summary]()
    if found := deep.value:
        stuck = _alike([run for run in found.stuck if not _is_held(run)])
        failed = found.failed
        problems += _on_examination(visit, found, sum(map(len, stuck)))
    queues = quick.value.queues if quick.value else []
    context: Context = {
        "problems": problems,
        "unseen": unseen,
        "glance": quick.value,
        "overview": found,
        "workers": len({each.identity for queue in queues for each in queue.pollers}),
        "stuck": stuck[:_MOST_ROWS],
        "failed": [Situation(run, run.status) for run in failed[:_MOST_ROWS]],
        "checked": deep.time or quick.time,
        "is_looking": not (deep.time or quick.problem),
    }
    return View("overview", "Overview", context)


def _at_a_glance(found: Glance) -> Iterator[Problem]:
    for queue in found.queues:
        if not queue.workers or queue.trouble:
            unserved = f"No worker serves the queue “{queue.name}”, so its work stands still."
            yield Problem("bad", queue.trouble or f"{unserved} Ask an engineer to start one.")
        elif queue.backlog and queue.oldest_seconds > _LONG_WAIT_SECONDS:
            wait = wording.length(queue.oldest_seconds, 1)
            text = f"The queue “{queue.name}” has a backlog, and its oldest has waited for {wait}."
            yield Problem("warning", text, "See what waits", "jobs")
    if found.failed_jobs:
        text = f"{counted(found.failed_jobs, 'job')} failed, and nobody has dealt with that."
        yield Problem("bad", text, "See the causes", "jobs")
    for name in found.paused:
        text = f"“{name}” is paused, so its work stands still."
        yield Problem("warning", text, "See what waits", "jobs")


def _in_the_outbox(visit: Visit, unseen: list[str]) -> list[Problem]:
    try:
        with outbox.outage_explained(), outbox.tables_if_any(visit.app) as tables:
            counts = outbox.total(tables)
    except TenutoError as error:
        return [Problem("bad", str(error))]
    if foreign := counts.in_other_namespaces:
        unseen.append(f"The outbox has {counted(foreign, 'request')} for another namespace.")
    if not (counts.failed or counts.oldest_waiting_seconds > outbox.USUAL_SECONDS):
        return []
    numbers = f"{counts.failed:,} failed, {counts.waiting:,} waiting"
    tone = "bad" if counts.failed else "warning"
    return [Problem(tone, f"Requests have not reached Temporal: {numbers}.", "See why", "outbox")]


def _on_examination(visit: Visit, found: Overview, stuck: int) -> Iterator[Problem]:
    if found.failed:
        noun = "run" if any(run.job for run in found.failed) else "workflow"
        number = "At least " * found.has_more_failures + counted(len(found.failed), noun)
        text = f"{number} failed in the last week."
        yield Problem("bad", text, "List them", "work", {"status": "Failed"})
    if stuck:
        number = "At least " * (found.looked_at < found.open) + counted(stuck, "run")
        text = f"{number} can't go on, or {'keeps' if stuck == 1 else 'keep'} failing."
        yield Problem("warning", text, "List them", "work", {"status": "Stuck"})
    for name in found.still_held:
        text = f"Some calls of “{name}” are still held, since resuming it was interrupted."
        yield Problem("warning", text, "Resume it again", "jobs", {"held": name})
    for each in found.schedules if visit.may("view", "schedule") else ():
        text = f"The schedule “{each.id}” {schedules.trouble_of(each)}"
        yield Problem("warning", text, "See the schedules", "schedules")


def _unseen(visit: Visit, quick: Sight[Glance], deep: Sight[Overview]) -> Iterator[str]:
    found = deep.value
    if not quick.value:
        yield "Temporal has not answered, so nothing is known of the work."
    elif not found:
        yield f"The open work and the schedules have not been examined yet. {deep.problem or ''}"
    else:
        if found.looked_at < found.open:
            yield f"{found.looked_at:,} of {counted(found.open, 'open run')} were examined."
        if found.has_more_failures:
            yield "Only the latest failures were examined."
        if found.has_more_schedules:
            yield "Only the first fifty schedules were examined."
    if not visit.may("view", "schedule"):
        yield "You may not see the schedules."
    if visit.app.databases and not visit.may("view", "outboxrequest"):
        yield "You may not see the outbox."


def _is_held(run: Summary) -> bool:
    """Its pause is a problem of its own."""
    return (run.stuck or "").endswith("` lets it go on.")


def _alike(runs: list[Summary]) -> list[list[Summary]]:
    groups: dict[tuple[str, str], list[Summary]] = {}
    for run in runs:
        groups.setdefault((run.workflow, in_general(f": {run.stuck}")), []).append(run)
    return sorted(groups.values(), key=len, reverse=True)
