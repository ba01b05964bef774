"""What the admin's pages share: permissions, paging, confirming, the log, and outages."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path

from tenuto import TenutoError, ext
from tenuto_django import temporal

ModelAdmin = admin.ModelAdmin[Any] if TYPE_CHECKING else admin.ModelAdmin
Context: TypeAlias = dict[str, object]
_MOST_PAGES_BACK = 15


def inspector() -> ext.Inspector:
    return ext.Inspector(temporal)


def signed_by(request: HttpRequest) -> str:
    return f"By {request.user.get_username()}, in the admin"


def may_view(request: HttpRequest, model: str) -> bool:
    user: Any = request.user
    return any(user.has_perm(f"tenuto.{verb}_{model}") for verb in ("view", "change"))


def paging(request: HttpRequest, next_page: str) -> Context:
    """The paging links. The server pages only forward, so the URL keeps the earlier pages."""
    page, back = request.GET.get("page", ""), request.GET.getlist("back")

    def link(to: str, earlier: list[str]) -> str:
        query = request.GET.copy()
        query.setlist("page", [to] if to else [])
        query.setlist("back", earlier[-_MOST_PAGES_BACK:])
        return f"?{query.urlencode()}"

    return {
        "first_page": link("", []) if page else None,
        "previous_page": link(back[-1], back[:-1]) if back else None,
        "next_page": link(next_page, [*back, page]) if next_page else None,
    }


class Page(ModelAdmin):  # type: ignore[valid-type,misc]
    """An admin page. GET needs the model's view permission, and POST its change permission."""

    template = ""

    def get_urls(self) -> list[URLPattern]:
        name = f"tenuto_{self.opts.model_name}_changelist"
        return [path("", self.admin_site.admin_view(self.changelist_view), name=name)]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        title = str(self.opts.verbose_name_plural).capitalize()
        return self.serve(
            request,
            lambda: self.render(request, self.template, title, lambda: self.show(request)),
            lambda: self.act(request),
        )

    def show(self, request: HttpRequest) -> Context:
        raise NotImplementedError

    def act(self, request: HttpRequest) -> HttpResponse | None:
        """Carry out a POST. Returning None leads back to the page."""
        raise PermissionDenied

    def serve(
        self,
        request: HttpRequest,
        show: Callable[[], HttpResponse],
        act: Callable[[], HttpResponse | None] | None = None,
    ) -> HttpResponse:
        if request.method != "POST" and self.has_view_permission(request):
            return show()
        if not (act and request.method == "POST" and self.has_change_permission(request)):
            raise PermissionDenied
        try:
            response = act()
        except TenutoError as error:
            messages.error(request, str(error))
            response = None
        return response or HttpResponseRedirect(request.get_full_path())

    def render(
        self, request: HttpRequest, template: str, title: str, fill: Callable[[], Context]
    ) -> HttpResponse:
        try:
            context = fill()
        except TenutoError as error:
            context = {"problem": str(error)}
        context |= {
            "title": title,
            "opts": self.opts,
            "may_act": self.has_change_permission(request),
        }
        request.current_app = self.admin_site.name
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    def confirm(
        self, request: HttpRequest, verb: str, warning: str, subjects: Iterable[str]
    ) -> HttpResponse | None:
        """The page that asks whether the user is sure, unless they have said so."""
        if request.POST.get("sure"):
            return None
        posted: Mapping[str, list[str]] = dict(request.POST.lists())
        fields = [(name, value) for name in posted for value in posted[name]]
        context: Context = {
            "verb": verb,
            "warning": warning,
            "subjects": subjects,
            "fields": fields,
        }
        return self.render(request, "tenuto/confirm.html", "Are you sure?", lambda: context)

    def record(self, request: HttpRequest, id: str, what: str) -> None:
        """Report an action to the user and in the admin's log. Arguments stay out of both."""
        LogEntry.objects.create(
            user_id=request.user.pk,
            content_type=self._content_type,
            object_id=id,
            object_repr=id[:200],
            action_flag=CHANGE,
            change_message=what,
        )
        messages.success(request, f"“{id}”: {what}")  # Django would capitalise a bare id.

    def log_of(self, id: str) -> QuerySet[LogEntry]:
        entries = LogEntry.objects.filter(content_type=self._content_type, object_id=id)
        return entries.select_related("user").order_by("-pk")

    @property
    def _content_type(self) -> ContentType:
        return ContentType.objects.get_for_model(self.model, for_concrete_model=False)
