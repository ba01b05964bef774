"""Gives each request its clients, and passes its context on to what they start."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.core.exceptions import SynchronousOnlyOperation
from django.http import HttpRequest
from django.utils import timezone, translation

from tenuto import AsyncClient, Client, ext
from tenuto_django import temporal

__all__ = ["TemporalMiddleware", "TemporalRequest"]


class TemporalRequest(HttpRequest):
    """The type for a view's `request`, so that type checkers know what the middleware adds."""

    temporal: Client
    atemporal: AsyncClient


class TemporalMiddleware:
    """Adds `request.temporal` and `request.atemporal`. It may stand anywhere in MIDDLEWARE."""

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> object:
        vars(request).update(temporal=temporal.client, atemporal=temporal.aclient)
        if self._is_async:
            return self._call_async(request)
        with ext.request_context(_Values(request)):
            return self._get_response(request)

    async def _call_async(self, request: HttpRequest) -> object:
        with ext.request_context(_Values(request)):
            return await self._get_response(request)


class _Values(ext.RequestValues):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.META.get("HTTP_X_REQUEST_ID"))
        self._request = request

    def user_id(self) -> object:
        user = getattr(self._request, "user", None)
        try:
            return user.pk if user is not None and user.is_authenticated else None
        except SynchronousOnlyOperation:
            # `current_context()` in an async view, before anything has loaded the user.
            return None

    async def aread(self) -> dict[str, object]:
        # Not `auser`: it misses a user that other code, such as REST framework, has set.
        has_user = hasattr(self._request, "user")
        return self.values(await sync_to_async(self.user_id)() if has_user else None)

    def values(self, user_id: object) -> dict[str, object]:
        locale = {
            "language": translation.get_language(),
            "time_zone": getattr(timezone.get_current_timezone(), "key", None),
        }
        return super().values(user_id) | {name: value for name, value in locale.items() if value}
