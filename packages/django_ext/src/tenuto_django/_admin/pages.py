"""What the admin's pages share: permissions, the log, and surviving an outage."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path

from tenuto import TenutoError, ext
from tenuto_django import temporal

ModelAdmin = admin.ModelAdmin[Any] if TYPE_CHECKING else admin.ModelAdmin


def inspector() -> ext.Inspector:
    return ext.Inspector(temporal)


def signed_by(request: HttpRequest) -> str:
    return f"By {request.user.get_username()}, in the admin"


class Page(ModelAdmin):  # type: ignore[valid-type,misc]
    """GET needs the model's view permission. POST acts, and needs its change permission."""

    template = ""

    def get_urls(self) -> list[URLPattern]:
        name = f"tenuto_{self.opts.model_name}_changelist"
        return [path("", self.admin_site.admin_view(self.changelist_view), name=name)]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        title = str(self.opts.verbose_name_plural).capitalize()
        return self.serve(request, self.template, title, self.show, self.act)

    def show(self, request: HttpRequest) -> dict[str, object]:
        raise NotImplementedError

    def act(self, request: HttpRequest) -> None:
        raise PermissionDenied

    def serve(
        self,
        request: HttpRequest,
        template: str,
        title: str,
        show: Callable[[HttpRequest], dict[str, object]],
        act: Callable[[HttpRequest], None],
        **context: object,
    ) -> HttpResponse:
        may_act, is_post = self.has_change_permission(request), request.method == "POST"
        if not (may_act if is_post else self.has_view_permission(request)):
            raise PermissionDenied
        try:
            if is_post:
                act(request)
            else:
                context |= show(request)
        except TenutoError as error:
            context["problem"] = str(error)
        if is_post:
            if "problem" in context:
                messages.error(request, str(context["problem"]))
            return HttpResponseRedirect(request.get_full_path())
        context |= {"title": title, "opts": self.opts, "may_act": may_act}
        request.current_app = self.admin_site.name
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    def record(self, request: HttpRequest, id: str, what: str) -> None:
        """Tell the user, and write it in the admin's log. Arguments stay out of both."""
        LogEntry.objects.create(
            user_id=request.user.pk,
            content_type=ContentType.objects.get_for_model(self.model, for_concrete_model=False),
            object_id=id,
            object_repr=id[:200],
            action_flag=CHANGE,
            change_message=what,
        )
        messages.success(request, f"{id}: {what}")
