"""A row's workflows on its own page."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.admin.utils import flatten_fieldsets
from django.contrib.auth.models import AnonymousUser
from django.http import HttpRequest
from django.utils.safestring import mark_safe

from tenuto import ext
from tenuto_django._admin.pages import ModelAdmin
from tenuto_django._admin.visits import AdminVisit, has_permission

_FIELD = "temporal_workflows"
_Base: Any = ModelAdmin if TYPE_CHECKING else object


class WorkflowsMixin(_Base):  # type: ignore[misc]
    """Shows a row's workflows. List it before `ModelAdmin`, and define `get_workflow_ids`."""

    def get_workflow_ids(self, obj: Any) -> Iterable[str]:
        """The ids that the row's workflows have, or would have."""
        raise NotImplementedError(f"{type(self).__name__} must define get_workflow_ids(self, obj).")

    def get_readonly_fields(self, request: HttpRequest, obj: object = None) -> list[str]:
        """Add the workflows field to the read-only fields, for a user who may see workflows."""
        return [
            *super().get_readonly_fields(request, obj),
            *([_FIELD] if _may_see(request, obj) else []),
        ]

    def get_fieldsets(self, request: HttpRequest, obj: object = None) -> Any:
        """Add the workflows in a last fieldset, unless one already has `temporal_workflows`."""
        fieldsets = super().get_fieldsets(request, obj)
        is_placed = _FIELD in flatten_fieldsets(fieldsets)
        return (
            [*fieldsets, (None, {"fields": [_FIELD]})]
            if _may_see(request, obj) and not is_placed
            else fieldsets
        )

    @admin.display(description="Workflows")
    def temporal_workflows(self, obj: object) -> str:
        """The field that shows the row's workflows."""
        request = HttpRequest()  # A field is not given the real one, and needs only links.
        request.user = AnonymousUser()
        visit = AdminVisit(self.admin_site.name, request)
        return mark_safe(ext.Dashboard.brief(visit, self.get_workflow_ids(obj)))


def _may_see(request: HttpRequest, obj: object) -> bool:
    return obj is not None and has_permission(request, "view", "workflow")
