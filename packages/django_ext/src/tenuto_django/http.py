"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from tenuto._client.loops import run_blocking
from tenuto._http import codec
from tenuto._http.replies import Reply
from tenuto_django import temporal

__all__ = ["codec_urls"]


def codec_urls(*, authorize: Callable[[HttpRequest], bool]) -> Any:
    """For Temporal's UI: `path("codec/", codec_urls(authorize=lambda r: r.user.is_superuser))`."""
    codec.require_check(authorize)

    @csrf_exempt  # It changes nothing, and only the UI's origin can read the answer.
    @require_http_methods(["POST", "OPTIONS"])
    def view(request: HttpRequest, action: str) -> HttpResponse:
        app = temporal._application
        if request.method == "OPTIONS":
            return _response(codec.preflight(app))
        return _response(
            codec.refusal(app, authorize(request), request.content_type)
            or run_blocking(codec.convert(app, action, request.read(codec.MAX_BODY_BYTES + 1)))
        )

    return include([path(action, view, {"action": action}) for action in codec.ACTIONS])


def _response(reply: Reply) -> HttpResponse:
    return HttpResponse(reply.body, status=reply.status, headers=reply.headers)
