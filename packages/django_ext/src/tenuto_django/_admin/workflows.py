"""The list of workflows, and the page of one."""

from collections.abc import Sequence
from typing import Literal

from django.contrib import messages
from django.contrib.admin.utils import quote, unquote
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, reverse

from tenuto import TenutoError, ext
from tenuto_django._admin.pages import Page, inspector, signed_by

_STATUSES = (
    "Running",
    "Completed",
    "Failed",
    "Canceled",
    "Terminated",
    "TimedOut",
    "ContinuedAsNew",
)
_MOST_STEPS = 300
_MOST_CHARACTERS = 20_000


def detail_url(site_name: str, workflow_id: str) -> str:
    return reverse(f"{site_name}:tenuto_workflow_change", args=[quote(workflow_id)])


class WorkflowAdmin(Page):
    template = "tenuto/workflows.html"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.detail_view)
        return [
            *super().get_urls(),
            path("<path:object_id>/change/", view, name="tenuto_workflow_change"),
        ]

    def show(self, request: HttpRequest) -> dict[str, object]:
        search, status, kind = (
            request.GET.get(name, "").strip() for name in ("q", "status", "type")
        )
        runs, next_page = inspector().workflows(
            id_prefix=search,
            status=status if status in _STATUSES else "",
            workflow=kind,
            page=request.GET.get("page", ""),
        )
        return {
            "runs": [(run, detail_url(self.admin_site.name, run.id)) for run in runs],
            "next_page": next_page,
            "statuses": _STATUSES,
            "types": inspector().workflow_names(),
        }

    def detail_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        id, run_id = unquote(object_id), request.GET.get("run") or None
        return self.serve(
            request,
            "tenuto/workflow.html",
            id,
            lambda _: _detail(id, run_id),
            lambda _: self.steer(request, id, run_id),
            is_detail=True,
        )

    def steer(self, request: HttpRequest, id: str, run_id: str | None) -> None:
        action, name = request.POST.get("action"), request.POST.get("name", "")
        arguments, reason = request.POST.get("arguments", ""), signed_by(request)
        if action == "signal":
            inspector().signal(id, run_id, name, arguments)
            self.record(request, id, f"Sent the signal {name}.")
        elif action == "query":
            answer = inspector().query(id, run_id, name, arguments)
            self.record(request, id, f"Asked the query {name}.")
            messages.info(request, f"Its answer: {_shortened(answer, 2000)}")
        elif action == "cancel":
            inspector().cancel(id, run_id, reason)
            self.record(request, id, "Asked it to stop.")
        elif action == "terminate" and request.POST.get("sure"):
            inspector().terminate(id, run_id, reason)
            self.record(request, id, "Terminated it.")
        else:
            raise TenutoError("Nothing was done. To terminate, tick the box.")


def _detail(id: str, run_id: str | None) -> dict[str, object]:
    found = inspector().report(id, run_id)
    steps = _most_telling(found.timeline)
    kinds: list[Literal["signal", "query"]] = (
        ["query"] if found.summary.closed else ["signal", "query"]
    )
    return {
        "report": found,
        "took": found.took,
        "input": _shortened(found.input_as_json, _MOST_CHARACTERS),
        "result": _shortened(found.result_as_json, _MOST_CHARACTERS),
        "waiting_on": [step for step in steps if step.status == "retrying"] + _last_failure(found),
        "steps": [_drawn(step, found) for step in steps],
        "steps_left_out": len(found.timeline) - len(steps),
        "handlers": {
            kind: [*inspector().handlers(found.summary.workflow, kind).items()] for kind in kinds
        },
    }


def _last_failure(found: ext.Report) -> list[ext.Step]:
    """An open workflow whose latest step failed is waiting for a fix, or for a person."""
    is_open = not found.summary.closed
    return [
        step for step in found.timeline[-1:] if is_open and step.status in ("failed", "timed out")
    ]


def _most_telling(steps: Sequence[ext.Step]) -> list[ext.Step]:
    """The latest, after those before them that are in trouble."""
    troubled = [step for step in steps[:-_MOST_STEPS] if step.status == "retrying"]
    return [*troubled[:_MOST_STEPS], *steps[-_MOST_STEPS:]]


def _drawn(step: ext.Step, whole: ext.Report) -> dict[str, object]:
    """The numbers are text, so that no locale gives them a comma."""
    scale = 100 / max(whole.seconds, 0.001)
    width = max(step.seconds * scale, 1)
    x = min(step.offset_seconds * scale, 100 - width)
    return {
        "step": step,
        "x": f"{x:.2f}",
        "width": f"{width:.2f}",
        "took": step.took,
    }


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"
