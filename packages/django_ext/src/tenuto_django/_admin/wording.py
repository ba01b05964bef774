"""Workflows in words for someone who knows neither Python nor Temporal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from django.contrib.admin.utils import quote
from django.urls import reverse
from django.utils import formats, text, timezone

from tenuto import ext

STATUSES = {
    "Stuck": "Needs attention",
    "Running": "Running",
    "Completed": "Finished",
    "Failed": "Failed",
    "Canceled": "Cancelled",
    "Terminated": "Terminated",
    "TimedOut": "Ran out of time",
    "ContinuedAsNew": "Went on as a new run",
}
"""The words for each status, by what the server calls it."""
_OF_A_STEP = {"pending": "Waiting", "fired": "Over", "abandoned": "Left unfinished"}
_KINDS = {
    "activity": "Step",
    "local activity": "Step",
    "timer": "Wait",
    "signal": "Message",
    "update": "Change",
    "child": "Child workflow",
    "operation": "Other service",
    "cancel": "Request to stop",
    "workflow task": "Its own code",
}
REQUESTS = {
    "start": "start",
    "signal-with-start": "start",
    "job": "start",
    "signal": "message",
    "early-signal": "message",
    "cancel": "cancellation",
}
"""The word for each kind of outbox request. The kinds not listed change a schedule."""


def detail_url(site_name: str, workflow_id: str, run_id: str | None = None) -> str:
    url = reverse(f"{site_name}:tenuto_workflow_change", args=[quote(workflow_id)])
    return f"{url}?{urlencode({'run': run_id})}" if run_id else url


@dataclass(frozen=True)
class Run:
    """A run as a row of a table."""

    summary: ext.Summary
    site_name: str
    attribute_names: Sequence[str] = ()

    @property
    def url(self) -> str:
        run = self.summary
        return detail_url(self.site_name, run.id, run.run_id if run.closed else None)

    @property
    def type(self) -> str:
        return type_in_words(self.summary.workflow)

    @property
    def tone(self) -> str:
        return "stuck" if self.summary.stuck else text.slugify(self.summary.status)

    @property
    def status(self) -> str:
        return status_in_words("stuck" if self.summary.stuck else self.summary.status)

    @property
    def trouble(self) -> str:
        return plainly(self.summary.stuck or "")

    @property
    def attributes(self) -> list[tuple[str, object]]:
        values = self.summary.attributes
        return [(name, _joined(values.get(name, ""))) for name in self.attribute_names]


def _joined(value: object) -> object:
    return ", ".join(value) if isinstance(value, list | tuple) else value


def type_in_words(workflow: str) -> str:
    return f"Job {workflow.removeprefix('job:')}" if workflow.startswith("job:") else workflow


def status_in_words(status: str) -> str:
    known = STATUSES.get(status.title().replace(" ", "")) or _OF_A_STEP.get(status)
    return known or status.capitalize()


def kind_in_words(step: ext.Step) -> str:
    return _KINDS.get(step.kind, step.kind)


def label(name: str) -> str:
    return text.capfirst(text.camel_case_to_spaces(name).replace("_", " ").strip()) or name


def plainly(reason: str) -> str:
    """The error without its place in the code, which the page has further down."""
    reason = re.sub(r" \(at [^()]+:\d+\)$", "", reason.strip()).replace("tenuto.Refusal: ", "")
    return reason.replace("Its activity ", "Its step ").replace("polls the task", "serves the")


def headline(found: ext.Report, messages: Sequence[str]) -> tuple[str, str]:
    """One sentence on what a run is doing or waiting for, and the error behind that, if any."""
    run, last = found.summary, found.timeline[-1] if found.timeline else None
    if run.closed:
        ending = status_in_words(run.status).lower()
        verb = "was " if run.status in ("canceled", "terminated") else ""
        return f"It {verb}{ending} after {found.took}.", plainly("".join(found.failure[-1:]))
    if run.stuck:
        first, _, rest = plainly(run.stuck).partition(". ")
        return f"{first.rstrip('.')}.", rest
    waiting = _waiting(found, messages)
    if last and last.status in ("failed", "timed out"):
        ending = status_in_words(last.status).lower()
        return f"{waiting}, since the step {last.name} {ending}.", plainly(last.error or "")
    return f"{waiting}.", ""


def _waiting(found: ext.Report, messages: Sequence[str]) -> str:
    for key, holders in found.waits_for.items():
        return f"It waits for its turn at “{key}”, behind {_listed(holders, 'and') or 'others'}"
    open_steps = [step for step in found.timeline if step.status in ("pending", "running")]
    if busy := [step for step in open_steps if step.kind != "timer"]:
        verb = "is running" if busy[0].status == "running" else "waits for"
        more = f", and {len(busy) - 1:,} more" * (len(busy) > 1)
        return f"It {verb} the {kind_in_words(busy[0]).lower()} {busy[0].name}{more}"
    message = f"a message such as {_listed([f'“{label(each)}”' for each in messages], 'or')}"
    if due := min((step.due for step in open_steps if step.due), default=None):
        return f"It waits until {_time(due)}" + f", or for {message}" * bool(messages)
    return f"It waits for {message}" if messages else "It is running"


def _listed(names: Sequence[str], last_word: str) -> str:
    return str(text.get_text_list(list(names[:3]), last_word))


def _time(time: datetime) -> str:
    return formats.date_format(timezone.template_localtime(time), "DATETIME_FORMAT")  # type: ignore[attr-defined]
