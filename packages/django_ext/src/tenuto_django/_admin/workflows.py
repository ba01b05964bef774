"""The list of workflows and jobs, and what can be done to whole runs."""

from collections.abc import Sequence

from django.contrib import messages
from django.contrib.admin.utils import unquote
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path

from tenuto import TenutoError, UnavailableError
from tenuto_django._admin.detail import Detail
from tenuto_django._admin.pages import Context, Page, inspector, paging, signed_by
from tenuto_django._admin.wording import STATUSES, Run, detail_url, type_in_words

# For each action: its button, its warning, and its line in the log.
_ACTIONS = {
    "cancel": ("Cancel", "Each is asked to stop, and may clean up first.", "Asked it to stop."),
    "terminate": (
        "Terminate",
        "Each ends at once with no clean-up, so nothing is refunded or released.",
        "Terminated it.",
    ),
    "retry": ("Retry", "Each job runs again, with the same input.", "Retried it."),
}
_MOST_LOG_ENTRIES = 1000


class WorkflowAdmin(Page):
    template = "tenuto/workflows.html"

    def get_urls(self) -> list[URLPattern]:
        views = {"change": self.detail_view, "history": self.log_view}
        return super().get_urls() + [
            path(
                f"<path:object_id>/{name}/",
                self.admin_site.admin_view(view),
                name=f"tenuto_workflow_{name}",
            )
            for name, view in views.items()
        ]

    def show(self, request: HttpRequest) -> Context:
        def asked(name: str) -> str:
            return request.GET.get(name, "").strip()

        names = inspector().attribute_names()
        attributes = {name: asked(f"attribute.{name}") for name in names}
        types = [*inspector().workflow_names(), *inspector().job_types()]
        context: Context = {
            "statuses": STATUSES,
            "types": {"job:": "All jobs"} | {name: type_in_words(name) for name in types},
            "attributes": attributes,
        }
        try:
            runs, next_page = inspector().workflows(
                id_prefix=asked("q"),
                status=asked("status") if asked("status") in STATUSES else "",
                workflow=asked("type"),
                attributes=attributes,
                page=asked("page"),
            )
        except TenutoError as error:  # The filters stay, so that they can be corrected.
            return context | {"search_problem": str(error)}
        rows = [Run(run, self.admin_site.name, names) for run in runs]
        return context | {"runs": rows} | paging(request, next_page)

    def act(self, request: HttpRequest) -> HttpResponse | None:
        chosen = [each.partition(" ") for each in request.POST.getlist("chosen")]
        return self.steer(request, [(id, run_id) for run_id, _, id in chosen], is_selection=True)

    def detail_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        detail = Detail(self, request, unquote(object_id))

        def act() -> HttpResponse | None:
            if request.POST.get("action") not in _ACTIONS:
                return detail.send()
            return self.steer(request, [(detail.id, detail.run_id)])

        return self.serve(request, detail.render, act)

    def log_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        id = unquote(object_id)
        context: Context = {
            "log": self.log_of(id)[:_MOST_LOG_ENTRIES],
            "url": detail_url(self.admin_site.name, id),
            "id": id,
        }
        title = f"Who did what to {id}"
        return self.serve(
            request, lambda: self.render(request, "tenuto/log.html", title, lambda: context)
        )

    def steer(
        self,
        request: HttpRequest,
        runs: Sequence[tuple[str, str | None]],
        *,
        is_selection: bool = False,
    ) -> HttpResponse | None:
        action = request.POST.get("action", "")
        if not (runs and action in _ACTIONS):
            raise TenutoError("Nothing was done. Tick at least one row, and choose what to do.")
        verb, warning, done = _ACTIONS[action]
        warning = (
            warning.replace("Each job", "It").replace("Each", "It") if len(runs) == 1 else warning
        )
        if question := self.confirm(request, verb, warning, [id for id, _ in runs]):
            return question
        for id, run_id in runs:
            try:
                if action == "retry":
                    inspector().retry(id, run_id, is_one_of_many=is_selection)
                else:
                    getattr(inspector(), action)(id, run_id, signed_by(request))
                self.record(request, id, done)
            except UnavailableError:
                raise  # Each remaining run would time out too.
            except TenutoError as error:
                messages.error(request, str(error))
        return None
