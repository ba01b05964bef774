"""The list of workflows, and the page of one."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.contrib.admin.utils import quote, unquote
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path, reverse

from tenuto import TenutoError
from tenuto._client.failures import translated
from tenuto._client.queries import by_id, quoted
from tenuto._definitions.records import WorkflowRecord
from tenuto._durations import in_words
from tenuto._inspection.reports import Report, Step, Summary, report
from tenuto._inspection.steering import cancel_open, parse_arguments, typed_handle
from tenuto._payloads.writing import write_json
from tenuto_django import temporal
from tenuto_django._admin.pages import RPC_SECONDS, Page, signed_by

PAGE_SIZE = 50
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

    def show(self, request: HttpRequest) -> dict[str, Any]:
        search, status, kind = (
            request.GET.get(name, "").strip() for name in ("q", "status", "type")
        )
        clauses = [by_id(search, prefix=True)] if search else []
        clauses += [f"ExecutionStatus = {quoted(status)}"] if status in _STATUSES else []
        clauses += [f"WorkflowType = {quoted(kind)}"] if kind else []
        client = temporal.client
        page = client.sdk.list_workflows(
            " AND ".join(clauses),
            page_size=PAGE_SIZE,
            next_page_token=urlsafe_b64decode(request.GET.get("page", "")),
            rpc_timeout=timedelta(seconds=RPC_SECONDS),
        )
        with translated(temporal._application.connection.endpoint):
            client.run(page.fetch_next_page())
        runs = [Summary.of(run) for run in page.current_page or () if run.id.startswith(search)]
        return {
            "runs": [(run, detail_url(self.admin_site.name, run.id)) for run in runs],
            "next_page": urlsafe_b64encode(page.next_page_token or b"").decode(),
            "statuses": _STATUSES,
            "types": sorted(filter(None, temporal._application.registry.workflows_by_name)),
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
        handle = typed_handle(temporal._application, id, run_id)
        reason = signed_by(request)
        if action == "signal":
            handle.signal(name, *_arguments(request))
            self.record(request, id, f"Sent the signal {name}.")
        elif action == "query":
            answer = handle.query(name, *_arguments(request), timeout=3 * RPC_SECONDS)
            self.record(request, id, f"Asked the query {name}.")
            messages.info(request, f"Its answer: {_shortened(write_json(answer).decode(), 2000)}")
        elif action == "cancel":
            cancel_open(handle, reason)
            self.record(request, id, "Asked it to stop.")
        elif action == "terminate" and request.POST.get("sure"):
            handle.terminate(reason=reason)
            self.record(request, id, "Terminated it.")
        else:
            raise TenutoError("Nothing was done. To terminate, tick the box.")


def _arguments(request: HttpRequest) -> Any:
    try:
        return parse_arguments([f"[{request.POST.get('arguments', '')}]"])[0]
    except TenutoError:
        raise TenutoError(
            'The arguments must be JSON, with commas between them: "text", 7'
        ) from None


def _detail(id: str, run_id: str | None) -> dict[str, Any]:
    app, client = temporal._application, temporal.client
    client.get_workflow_handle(id, run_id=run_id).describe(rpc_timeout=RPC_SECONDS)
    found = client.run(report(app, id, run_id))
    record = app.registry.workflows_by_name.get(found.summary.workflow)
    steps = _most_telling(found.timeline)
    kinds = ["query"] if found.summary.closed else ["signal", "query"]
    return {
        "report": found,
        "took": in_words(found.seconds),
        "input": _pretty(found.input),
        "result": _pretty(found.result),
        "waiting_on": [step for step in steps if step.status == "retrying"] + _last_failure(found),
        "steps": [_drawn(step, found) for step in steps],
        "steps_left_out": len(found.timeline) - len(steps),
        "handlers": {kind: _handlers(record, kind) for kind in kinds},
    }


def _handlers(record: WorkflowRecord | None, kind: str) -> list[tuple[str, object]]:
    handlers = record.handlers[kind] if record else {}
    return [(name, handler.signature.sent) for name, handler in handlers.items() if name]


def _last_failure(found: Report) -> list[Step]:
    """An open workflow whose latest step failed is waiting for a fix, or for a person."""
    is_open = not found.summary.closed
    return [
        step for step in found.timeline[-1:] if is_open and step.status in ("failed", "timed out")
    ]


def _most_telling(steps: Sequence[Step]) -> list[Step]:
    """The latest, after those before them that are in trouble."""
    troubled = [step for step in steps[:-_MOST_STEPS] if step.status == "retrying"]
    return [*troubled[:_MOST_STEPS], *steps[-_MOST_STEPS:]]


def _drawn(step: Step, whole: Report) -> dict[str, Any]:
    """The numbers are text, so that no locale gives them a comma."""
    scale = 100 / max(whole.seconds, 0.001)
    width = max(step.seconds * scale, 1)
    x = min(step.offset_seconds * scale, 100 - width)
    return {
        "step": step,
        "x": f"{x:.2f}",
        "width": f"{width:.2f}",
        "took": in_words(step.seconds) if step.seconds else "",
    }


def _pretty(value: Any) -> str:
    if value is None:
        return ""
    return _shortened(
        json.dumps(json.loads(write_json(value)), indent=2, ensure_ascii=False), _MOST_CHARACTERS
    )


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"
