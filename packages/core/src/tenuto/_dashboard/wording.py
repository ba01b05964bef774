"""Words for someone who knows neither Python nor Temporal."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from urllib.parse import unquote

from cronsim import CronSim, CronSimError
from temporalio.client import ScheduleSpec

from tenuto._base.plurals import counted
from tenuto._features.batched.contents import LAST_SAVE, TELL_HOOKS
from tenuto._features.jobs import names as jobs
from tenuto._features.limits import lines
from tenuto._features.maps.items import BATCH, MAP_PART
from tenuto._features.patterns import pinning
from tenuto._inspection.reports import Step, Summary
from tenuto._inspection.timeline import TURN
from tenuto._payloads.context.searchable import ATTRIBUTE

STATUSES = {
    "Stuck": "Needs attention",
    "Failed": "Failed",
    "Running": "Not finished",
    "Completed": "Finished",
    "Canceled": "Cancelled",
    "Terminated": "Terminated",
}
"""The choices of the list's filter, by what the server calls them."""
_STATES = {
    "stuck": ("Needs attention", "warning"),
    "paused": ("Paused", "warning"),
    "retrying": ("Retrying", "warning"),
    "running": ("Running", "busy"),
    "stopping": ("Asked to stop", "quiet"),
    "queued": ("Waiting", "busy"),
    "limited": ("Waiting", "busy"),
    "in line": ("Waiting", "busy"),
    "pending": ("Waiting", "busy"),
    "waiting": ("Waiting", "busy"),
    "delayed": ("Scheduled", "busy"),
    "completed": ("Finished", "good"),
    "fired": ("Over", "good"),
    "received": ("Received", "good"),
    "failed": ("Failed", "bad"),
    "timed out": ("Ran out of time", "bad"),
    "missed": ("Found no workflow", "warning"),
    "canceled": ("Cancelled", "quiet"),
    "abandoned": ("Left unfinished", "quiet"),
    "superseded": ("Run again since", "quiet"),
    "continued as new": ("Went on as a new run", "quiet"),
}
WAITS = {
    "queued": "It waits for a free worker.",
    "limited": "It waits for its turn under its rate limit.",
    "in line": "It waits for its turn, since only a few such may run at once.",
}
_KINDS = {
    "activity": "Step",
    "local activity": "Step",
    "timer": "Wait",
    TURN: "Wait",
    "signal": "Message",
    "update": "Change",
    "child": "Child workflow",
    "operation": "Other service",
    "cancel": "Request to stop",
    "reset": "Retried from here",
    "workflow task": "Its own code",
}
_OWN_STEPS = {
    lines.TELL: "Ask for a turn",
    lines.ANSWER: "Its turn has come",
    BATCH: "A batch of items",
    jobs.RUN_BATCH: "Run its jobs",
    TELL_HOOKS: "Wind up its jobs",
    LAST_SAVE: "See which jobs are done",
    MAP_PART: "A part of the items",
    pinning.FIND: "Choose a worker",
    pinning.HOLD: "Keep to that worker",
    pinning.RELEASE: "Let that worker go",
    jobs.AGAIN: "It was asked for again",
    jobs.MORE_ITEMS: "More items",
    jobs.ENDING: "Wind up the job",
}
REQUESTS = {
    "start": "start",
    "signal-with-start": "start",
    "job": "start",
    "batched": "start",
    "signal": "message",
    "early-signal": "message",
    "cancel": "cancellation",
}
"""The word for each kind of outbox request. The kinds not listed change a schedule."""
_PLAINER = {
    r" \(at [^()]+:\d+\)$": "",
    r"tenuto\.(Refusal|Expired): ": "",
    r" `resume .+?` lets it go on\.": "",
    r"its end was not the failure of a single, ordinary activity": "no single step has failed it",
    r"Start it again\.$": "Only the app can start it again.",
    r"Its activity ": "Its step ",
    r"^tcp connect error$": "Temporal can't be reached.",
    r"polls the task queue": "serves the queue",
    r"TimeoutError: activity \w+ timeout": "It took too long, or its worker died.",
    re.escape(BATCH): "with a batch of items",
    re.escape(jobs.RUN_BATCH): "with a batch of jobs",
}
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def state_in_words(state: str) -> tuple[str, str]:
    """Its name and its tone."""
    return _STATES.get(state, (state.capitalize(), "quiet"))


def type_in_words(workflow: str) -> str:
    kind = "Batch of" if jobs.is_a_batch(workflow) else "Job"
    return f"{kind} {name}" if (name := jobs.activity_of(workflow)) else workflow


def step_in_words(step: Step, started: datetime) -> tuple[str, str]:
    """Its kind and its name, in a run that was started then."""
    name = step.name
    if step.kind == TURN:
        name = "for its turn"
    elif step.due:
        name = f"of {length(step.due - started - timedelta(seconds=step.offset_seconds))}"
    elif name.startswith("tenuto."):
        name = _OWN_STEPS.get(name.partition(" ")[0], "Housekeeping")
    return _KINDS.get(step.kind, step.kind), name


def request_in_words(kind: str) -> str:
    return REQUESTS.get(kind, "change of a schedule")


def label(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).strip()
    return words.capitalize() or name


def plainly(reason: str | None) -> str:
    text = (reason or "").strip()
    for pattern, plain in _PLAINER.items():
        text = re.sub(pattern, plain, text)
    return text


def listed(names: Sequence[str], last_word: str) -> str:
    *first, last = names[:3] or [""]
    return f"{', '.join(first)} {last_word} {last}" if first else last


def joined(value: object) -> object:
    return ", ".join(value) if isinstance(value, list | tuple) else value


def attributes_of(run: Summary) -> list[tuple[str, object]]:
    """A run's search attributes, with each value of its searchable context as one."""
    values = dict(run.attributes)
    tags = values.pop(ATTRIBUTE.name, ())
    pairs = [map(unquote, each.split("=", 1)) for each in tags] if isinstance(tags, list) else []
    return [(label(key), value) for key, value in pairs] + [
        (n, joined(v)) for n, v in sorted(values.items())
    ]


def length(time: float | timedelta, most_units: int = 2) -> str:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    left, parts = round(seconds), list[str]()
    for unit, size in _UNITS.items():
        number, left = divmod(left, size)
        if number or parts:
            parts.append(counted(number, unit) if number else "")
    return " ".join(filter(None, parts[:most_units]))


def length_since(time: datetime) -> str:
    return length(datetime.now(UTC) - time)


def moment(time: datetime, zone: tzinfo | None) -> str:
    local = time.astimezone(zone)
    return f"{local.day} {local:%b %Y, %H:%M:%S %Z}"


def relative(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    if abs(seconds) < 2:
        return "just now"
    return f"{length(seconds, 1)} ago" if seconds > 0 else f"in {length(-seconds, 1)}"


def when_it_runs(spec: ScheduleSpec) -> str:
    # Beside a cron line, intervals only stand in for it when the clocks change.
    if lines := sorted({each.comment for each in spec.calendars if each.comment}):
        return f"{'; '.join(map(_cron_in_words, lines))} ({spec.time_zone_name or 'UTC'})"
    every = [f"every {length(each.every, len(_UNITS))}" for each in spec.intervals]
    return ", ".join(every + ["on chosen dates"] * bool(spec.calendars)).capitalize()


def _cron_in_words(line: str) -> str:
    with suppress(CronSimError):  # Another tool may have written any comment.
        return CronSim(line, datetime.now(UTC)).explain()
    return line
