"""The dashboard's pages in the admin's frame."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import django
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, re_path, reverse

from tenuto import ext
from tenuto_django._admin.visits import OF_ONE_ID, PAGES, AdminVisit, has_permission

ModelAdmin = admin.ModelAdmin[Any] if TYPE_CHECKING else admin.ModelAdmin


class PageAdmin(ModelAdmin):  # type: ignore[valid-type,misc]
    """The page that stands for a model's list, and the pages below it."""

    def get_urls(self) -> list[URLPattern]:
        model = self.opts.model_name
        [name] = (page for page, own in PAGES.items() if own == model)
        urls = [path("", self._view(name), name=f"tenuto_{model}_changelist")]
        if model == "workflow":
            urls += [
                path(f"<path:object_id>/{end}/", self._view(page), name=f"tenuto_workflow_{end}")
                for page, end in OF_ONE_ID.items()
            ]
        if model == "overview":
            pattern = f"^(?P<name>{'|'.join(map(re.escape, ext.Dashboard.FILES))})$"
            view = self.admin_site.admin_view(_file, cacheable=True)
            urls.append(re_path(pattern, view, name="tenuto_overview_file"))
            urls.append(path("log/", self._view("log"), name="tenuto_overview_log"))
        return urls

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return has_permission(request, "view", self.opts.model_name)

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        model = self.opts.model_name
        return model != "overview" and has_permission(request, "change", model)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def _view(self, name: str) -> Callable[..., HttpResponse]:
        def view(request: HttpRequest, object_id: str = "") -> HttpResponse:
            visit = AdminVisit(self.admin_site.name, request, unquote(object_id))
            page = ext.Dashboard.page(name, visit)
            if page.status == 403:
                raise PermissionDenied
            for note in visit.notes:
                (messages.error if note.is_error else messages.success)(request, note.text)
            if page.location:
                return HttpResponseRedirect(page.location)
            request.current_app = self.admin_site.name
            context = self.admin_site.each_context(request) | {"opts": self.opts}
            context |= {"title": page.title, "html": page.html, "files": ext.Dashboard.files(visit)}
            context |= self._breadcrumbs(is_below_the_list=bool(object_id))
            return TemplateResponse(request, "tenuto/page.html", context)

        for alias in connections:  # A rollback would undo the log's entry, but not its action.
            transaction.non_atomic_requests(alias)(view)
        wrapped: Callable[..., HttpResponse] = self.admin_site.admin_view(view)
        return wrapped

    def _breadcrumbs(self, *, is_below_the_list: bool) -> dict[str, object]:
        site, app = self.admin_site.name, self.opts.app_config
        crumbs = [
            (reverse(f"{site}:index"), "Home"),
            (reverse(f"{site}:app_list", args=[app.label]), app.verbose_name),
            *[(reverse(f"{site}:tenuto_workflow_changelist"), "Workflows")] * is_below_the_list,
        ]
        return {"crumbs": crumbs, "has_a_list_of_crumbs": django.VERSION >= (6, 1)}


def _file(request: HttpRequest, name: str) -> HttpResponse:
    reply = ext.Dashboard.file(name)
    return HttpResponse(reply.body, headers=reply.headers)
