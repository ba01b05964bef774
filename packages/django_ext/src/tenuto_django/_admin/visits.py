"""The dashboard with the admin's permissions, links and log."""

from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.admin.utils import quote
from django.contrib.contenttypes.models import ContentType
from django.http import HttpRequest
from django.middleware.csrf import get_token
from django.urls import reverse
from django.utils import timezone

from tenuto import ext
from tenuto_django import temporal

PAGES = {
    "overview": "overview",
    "jobs": "job",
    "work": "workflow",
    "schedules": "schedule",
    "outbox": "outboxrequest",
}
"""The model whose list stands for each page."""
OF_ONE_ID = {"run": "change", "log": "history"}


def has_permission(request: HttpRequest, verb: str, model: str | None) -> bool:
    user: Any = request.user
    model = "workflow" if model in ("job", "overview") else model
    verbs = ("view", "change") if verb == "view" else (verb,)
    return any(user.has_perm(f"tenuto.{each}_{model}") for each in verbs)


class AdminVisit(ext.Visit):
    def __init__(self, site_name: str, request: HttpRequest, id: str = "") -> None:
        query = dict(request.GET.lists()) | ({"id": [id]} if id else {})
        form = dict(request.POST.lists()) if request.method == "POST" else None
        token = ("csrfmiddlewaretoken", get_token(request))
        super().__init__(temporal, query, form, request.user.get_username(), token)
        self._site_name, self._request = site_name, request
        self.time_zone = timezone.get_current_timezone() if settings.USE_TZ else None

    def may(self, verb: str, section: str) -> bool:
        return has_permission(self._request, verb, section)

    def url(self, page: str, query: Mapping[str, Any]) -> str:
        rest, args = dict(query), []
        if page in OF_ONE_ID and "id" in rest:
            id = rest.pop("id")
            name, args = f"workflow_{OF_ONE_ID[page]}", [quote("".join(id))]
        elif page == "log":
            name = "overview_log"
        elif page in PAGES:
            name = f"{PAGES[page]}_changelist"
        else:
            name, args = "overview_file", [page]
        return ext.Dashboard.link(reverse(f"{self._site_name}:tenuto_{name}", args=args), rest)

    def record(self, section: str, subject: str, what: str) -> None:
        LogEntry.objects.create(
            user_id=self._request.user.pk,
            content_type=_content_type(section),
            object_id=subject,
            object_repr=subject[:200],
            action_flag=CHANGE,
            change_message=what,
        )

    def actions(self, section: str, subject: str | None, most: int) -> list[ext.Action]:
        entries = LogEntry.objects.filter(content_type=_content_type(section))
        entries = entries if subject is None else entries.filter(object_id=subject)
        return [
            ext.Action(
                each.action_time.astimezone(),
                each.user.get_username(),
                each.object_id or "",
                each.change_message,
            )
            for each in entries.select_related("user").order_by("-pk")[:most]
        ]


def _content_type(section: str) -> ContentType:
    model = apps.get_model("tenuto", section)
    return ContentType.objects.get_for_model(model, for_concrete_model=False)
