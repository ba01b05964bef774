"""The namespace's schedules."""

from django.http import HttpRequest

from tenuto import TenutoError
from tenuto_django._admin.pages import Page, inspector, signed_by

_DONE = {"pause": "Paused it.", "resume": "Resumed it.", "run": "Ran it now."}


class ScheduleAdmin(Page):
    template = "tenuto/schedules.html"

    def show(self, request: HttpRequest) -> dict[str, object]:
        schedules, next_page = inspector().schedules(request.GET.get("page", ""))
        return {"schedules": schedules, "next_page": next_page}

    def act(self, request: HttpRequest) -> None:
        id = request.POST.get("id", "")
        match request.POST.get("action"):
            case "pause" | "resume" | "run" as action:
                inspector().steer_schedule(id, action, signed_by(request))
                self.record(request, id, _DONE[action])
            case _:
                raise TenutoError("Nothing was done.")
