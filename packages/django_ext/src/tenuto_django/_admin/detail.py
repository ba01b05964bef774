"""The page of one workflow."""

import json
from collections.abc import Sequence
from contextlib import suppress

from django.contrib import messages
from django.http import HttpRequest, HttpResponse

from tenuto import TenutoError, WorkflowNotFoundError, ext
from tenuto_django._admin import wording
from tenuto_django._admin.forms import HandlerForm, RawForm, forms_of, posted_form
from tenuto_django._admin.outbox import unsent
from tenuto_django._admin.pages import Context, Page, inspector

_MOST_STEPS = 300
_MOST_CHARACTERS = 20_000
_LATEST_LOG_ENTRIES = 5
_DONE = {"signal": "Sent", "update": "Applied", "query": "Asked"}


class Detail:
    def __init__(self, page: Page, request: HttpRequest, id: str) -> None:
        self._page, self._request, self.id = page, request, id
        self._site = page.admin_site.name
        self.run_id = request.POST.get("run") or request.GET.get("run") or None
        """The run's id. After a click, it is that of the run that the page showed."""

    def render(self, failed: HandlerForm | None = None) -> HttpResponse:
        template = "tenuto/workflow.html"
        return self._page.render(self._request, template, self.id, lambda: self._context(failed))

    def send(self) -> HttpResponse | None:
        """Send the form's message.

        If that fails, the page shows the form again as it was filled in.
        """
        request, posted = self._request, self._request.POST
        match posted.get("action"):
            case "signal" | "update" | "query" as kind:
                form = posted_form(inspector().summary(self.id, self.run_id).workflow, kind, posted)
            case _:
                raise TenutoError("Nothing was done.")
        if not form.is_valid():
            return self.render(form)
        try:
            answer = self._call(form)
        except TenutoError as error:
            form.add_error(None, str(error))
            return self.render(form)
        self._page.record(request, self.id, f"{_DONE[form.kind]} “{wording.label(form.name)}”.")
        if form.kind == "query" or answer != "null":
            text = answer if answer[0] != '"' else json.loads(answer)
            messages.info(request, f"Its answer: {_shortened(text, 2000)}")
        return None

    def _call(self, form: HandlerForm) -> str:
        call = (self.id, self.run_id, form.name, form.arguments)
        if form.kind == "query":
            return inspector().query(*call)
        if form.kind == "update":
            return inspector().update(*call, token=form.token)
        inspector().signal(*call, token=form.token)
        return "null"

    def _context(self, failed: HandlerForm | None) -> Context:
        log = self._page.log_of(self.id)[:_LATEST_LOG_ENTRIES]
        context: Context = {"id": self.id, "log": log, "unsent": unsent(self.id)}
        try:
            found = inspector().report(self.id, self.run_id)
        except WorkflowNotFoundError:
            return context
        run, steps = found.summary, _most_telling(found.timeline)
        forms = _with(failed, forms_of(run.workflow, is_open=not run.closed))
        headline, cause = wording.headline(
            found, [f.name for f in forms if f.kind != "query" and f.name]
        )
        return context | {
            "report": found,
            "run": wording.Run(run, self._site, sorted(run.attributes)),
            "headline": headline,
            "cause": cause,
            "bar": _bar(found),
            "parent_url": found.parent and wording.detail_url(self._site, *found.parent),
            "other_runs": self._other_runs(run),
            "input": _shortened(found.input_as_json, _MOST_CHARACTERS) if found.input else "",
            "result": _shortened(found.result_as_json, _MOST_CHARACTERS),
            "steps": [self._drawn(step, found) for step in steps],
            "steps_left_out": len(found.timeline) - len(steps),
            "forms": forms,
            "is_unknown": inspector().signatures(run.workflow, "signal") is None,
            "may_retry": run.job
            and run.closed
            and run.status not in ("completed", "continued as new"),
        }

    def _other_runs(self, own: ext.Summary) -> list[wording.Run]:
        with suppress(TenutoError):  # The page is still useful without the other runs.
            others = (run for run in inspector().runs(self.id) if run.run_id != own.run_id)
            return [wording.Run(run, self._site) for run in others]
        return []

    def _drawn(self, step: ext.Step, whole: ext.Report) -> Context:
        """A step's row in the timeline. Its numbers are text, so no locale gives them a comma."""
        scale = 100 / max(whole.seconds, 0.001)
        width = max(step.seconds * scale, 1)
        return {
            "step": step,
            "kind": wording.kind_in_words(step),
            "status": wording.status_in_words(step.status),
            "url": step.child and wording.detail_url(self._site, step.child),
            "x": f"{min(step.offset_seconds * scale, 100 - width):.2f}",
            "width": f"{width:.2f}",
        }


def _with(failed: HandlerForm | None, forms: list[HandlerForm]) -> list[HandlerForm]:
    """Put the failed form first, in place of its blank copy."""
    if failed is None:
        return forms
    name = "" if isinstance(failed, RawForm) else failed.name
    return [failed, *(each for each in forms if (each.kind, each.name) != (failed.kind, name))]


def _bar(found: ext.Report) -> str:
    progress = found.progress
    return f"{min(progress.done / progress.total, 1):.3f}" if progress and progress.total else ""


def _most_telling(steps: Sequence[ext.Step]) -> list[ext.Step]:
    """The latest steps, preceded by any earlier ones that are being retried."""
    troubled = [step for step in steps[:-_MOST_STEPS] if step.status == "retrying"]
    return [*troubled[:_MOST_STEPS], *steps[-_MOST_STEPS:]]


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"
