"""The dashboard in Django's admin."""

from django.contrib import admin

from tenuto_django._admin.mixin import WorkflowsMixin
from tenuto_django._admin.pages import PageAdmin
from tenuto_django.models import Job, OutboxRequest, Overview, Schedule, Workflow

__all__ = ["WorkflowsMixin", "register"]


def register(site: admin.AdminSite) -> None:
    """Add the pages to a site of the project's own. The default site has them already."""
    site.register([Overview, Job, Workflow, Schedule, OutboxRequest], PageAdmin)


register(admin.site)
