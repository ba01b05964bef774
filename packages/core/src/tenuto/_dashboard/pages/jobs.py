"""The page of jobs, with a row for each kind, a chart, and the failures by cause."""

import functools
from collections.abc import Sequence
from datetime import timedelta

from tenuto._base.errors import TenutoError
from tenuto._base.plurals import counted
from tenuto._dashboard import steps
from tenuto._dashboard.filters import context_of
from tenuto._dashboard.looks import look
from tenuto._dashboard.pages import log
from tenuto._dashboard.visits import Context, Note, Redirect, View, Visit
from tenuto._features.limits.pauses import is_paused, paused_activities
from tenuto._inspection import sweeps
from tenuto._inspection.causes import MOST_READ, causes_of, key_of
from tenuto._inspection.kinds import kinds_of
from tenuto._inspection.pausing import Pause
from tenuto._inspection.selection import Selection
from tenuto._inspection.throughput import Period, periods_of

_SPANS = {"hour": (timedelta(minutes=5), 12), "day": (timedelta(hours=1), 24)}
_MOST_CAUSES = 50
_PATIENCE_SECONDS = 4


def show(visit: Visit) -> View:
    app, context = visit.app, context_of(visit)
    chosen, key = Selection(app, context=context), (*context.items(),)
    span = visit.asked("span") if visit.asked("span") in _SPANS else "hour"
    pauses = look(app, "paused", functools.partial(paused_activities, app))
    kinds = look(app, ("kinds", key), functools.partial(kinds_of, chosen))
    causes = look(app, ("causes", key), functools.partial(causes_of, chosen))
    periods = look(app, (span, key), functools.partial(periods_of, chosen, *_SPANS[span]))
    if (paused := pauses.sight(_PATIENCE_SECONDS)).value is None:
        raise TenutoError(paused.problem or "Temporal does not answer.")
    found, by_cause, past = kinds.sight(1), causes.sight(0.5), periods.sight(0.5)
    busy = {kind.name for kind in found.value or () if kind.open or kind.failed} | {*paused.value}
    groups = [(each, key_of(each.cause)) for each in by_cause.value or ()]
    shown: Context = {
        "within": {f"context.{name}": value for name, value in context.items()},
        "span": span,
        "kinds": sorted(found.value or (), key=lambda kind: kind.name not in busy),
        "paused": paused.value,
        "causes": groups[:_MOST_CAUSES],
        "causes_left_out": len(groups[_MOST_CAUSES:]),
        "most_read": MOST_READ,
        "chart": past.value and _chart(past.value),
        "sights": {"kinds": found, "causes": by_cause, "chart": past},
        "is_looking": not (found.time and by_cause.time and past.time),
        "actions": log.latest_in(visit, "job"),
    }
    return View("jobs", "Jobs", shown)


def act(visit: Visit) -> View | Redirect:
    pause = Pause.of(visit.app, visit.posted("name"))
    if visit.posted("action") == "pause":
        visit.run(pause.begin())
        visit.report("job", pause.activity, "Paused it. What was already running may finish.")
    elif visit.posted("action") == "resume":
        if visit.run(is_paused(visit.app, pause.activity)):
            visit.run(pause.end())
            visit.record("job", pause.activity, "Resumed it.")
        outcome = steps.go_through(
            visit,
            sweeps.to_release(pause),
            f"Resuming {pause.activity}",
            lambda runs: visit.record("job", pause.activity, f"Let {runs} go on."),
        )
        if isinstance(outcome, View):
            return outcome
        said = f"“{pause.activity}”: Resumed it, and let {counted(outcome, 'run')} go on."
        visit.notes.append(Note(said))
    return Redirect("jobs", {**visit.query, "held": ""})


def _chart(periods: Sequence[Period]) -> Context:
    """The bars' places are in percent of the chart."""
    tallest, width = max(each.finished + each.failed for each in periods), 100 / len(periods)

    def height(count: int) -> float:
        return max(100 * count / tallest, 2) if count else 0

    bars = []
    for number, each in enumerate(periods):
        failed = height(each.failed)
        bars.append(
            (each, (number + 0.1) * width, min(height(each.finished), 100 - failed), failed)
        )
    return {"bars": bars, "width": 0.8 * width, "tallest": tallest, "periods": periods}
