"""The namespace's schedules."""

from django.http import HttpRequest
from temporalio.client import ScheduleDescription

from tenuto import TenutoError
from tenuto_django._admin.pages import Context, Page, inspector, paging, signed_by
from tenuto_django._admin.wording import detail_url, type_in_words


class ScheduleAdmin(Page):
    template = "tenuto/schedules.html"

    def show(self, request: HttpRequest) -> Context:
        schedules, next_page = inspector().schedules(request.GET.get("page", ""))
        return {"schedules": [*map(self._row, schedules)]} | paging(request, next_page)

    def act(self, request: HttpRequest) -> None:
        id = request.POST.get("id", "")
        match request.POST.get("action"):
            case "pause" | "resume" | "run" as action:
                self.record(request, id, inspector().steer_schedule(id, action, signed_by(request)))
            case _:
                raise TenutoError("Nothing was done.")

    def _row(self, found: ScheduleDescription) -> Context:
        action, spec = found.schedule.action, found.schedule.spec
        last = found.info.recent_actions[-1] if found.info.recent_actions else None
        lines = {
            f"{each.comment} ({spec.time_zone_name or 'UTC'})"
            for each in spec.calendars
            if each.comment
        }
        return {
            "found": found,
            "type": type_in_words(getattr(action, "workflow", "")),
            # Beside a cron line, intervals only stand in for it when the clocks change.
            "when": ", ".join(sorted(lines) or (f"every {each.every}" for each in spec.intervals)),
            "prefix": f"{getattr(action, 'id', found.id)}-",
            "last": last,
            "last_url": last
            and detail_url(self.admin_site.name, getattr(last.action, "workflow_id", "")),
        }
