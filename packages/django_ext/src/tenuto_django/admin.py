"""An overview, workflows, schedules and the outbox in Django's admin."""

from django.contrib import admin

from tenuto_django._admin.mixin import WorkflowsMixin
from tenuto_django._admin.outbox import OutboxAdmin
from tenuto_django._admin.overview import OverviewAdmin
from tenuto_django._admin.schedules import ScheduleAdmin
from tenuto_django._admin.workflows import WorkflowAdmin
from tenuto_django.models import OutboxRequest, Overview, Schedule, Workflow

__all__ = ["WorkflowsMixin", "register"]


def register(site: admin.AdminSite) -> None:
    """Add the pages to a site of the project's own. The default site has them already."""
    site.register(Overview, OverviewAdmin)
    site.register(Workflow, WorkflowAdmin)
    site.register(Schedule, ScheduleAdmin)
    site.register(OutboxRequest, OutboxAdmin)


register(admin.site)
