"""The overview page, which shows what needs attention."""

from contextlib import suppress

from django.http import HttpRequest

from tenuto import ConfigurationError, TenutoError
from tenuto_django._admin.pages import Context, Page, inspector, may_view
from tenuto_django._admin.wording import Run

_USUAL_WAIT_SECONDS = 10


class OverviewAdmin(Page):
    template = "tenuto/overview.html"

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return may_view(request, "workflow")

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def show(self, request: HttpRequest) -> Context:
        context: Context = {}
        with suppress(ConfigurationError):  # A project may have no tables for an outbox.
            outbox = inspector().outbox(0)
            is_late = outbox.oldest_waiting_seconds > _USUAL_WAIT_SECONDS
            if may_view(request, "outboxrequest") and (outbox.failed or is_late):
                context["outbox"] = outbox
        try:
            found = inspector().overview()
        except TenutoError as error:  # An outage fills the outbox, so still show that.
            return context | {"outage": str(error)}
        trouble: Context = {
            "stuck": [Run(run, self.admin_site.name) for run in found.stuck],
            "failed": [Run(run, self.admin_site.name) for run in found.failed],
            "failed_jobs": found.failed_jobs,
            "paused": found.paused,
            "builds": [queue.trouble for queue in found.queues if queue.trouble],
            "unserved": [queue for queue in found.queues if not queue.workers],
            "schedules": found.schedules if may_view(request, "schedule") else [],
        }
        is_well = not (context or any(trouble.values()))
        return context | trouble | {"overview": found, "is_well": is_well}
