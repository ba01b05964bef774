"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Any, Unpack

from django.http import HttpRequest, HttpResponse
from django.urls import include, path
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from tenuto._client.bridge import block, block_with_context
from tenuto._client.loops import run_blocking
from tenuto._client.options import R, Run, Ts, W
from tenuto._http import codec
from tenuto._http.errors import reply_to
from tenuto._http.replies import Reply
from tenuto._http.starting import (
    KEY_HEADER,
    AnswerOptions,
    start_reply,
    status_reply,
)
from tenuto_django import temporal

__all__ = [
    "ErrorMiddleware",
    "astart_response",
    "astatus_response",
    "codec_urls",
    "start_response",
    "status_response",
]


class ErrorMiddleware(MiddlewareMixin):
    """Answers Temporal's errors with 404, 409, 413, 422, 503 and 504."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        reply = reply_to(error)
        return _response(reply) if reply else None


def start_response(
    request: HttpRequest,
    workflow: Run[W, *Ts, R],
    /,
    *args: *Ts,
    status_url: Callable[[str], str],
    **options: Unpack[AnswerOptions],
) -> HttpResponse:
    """Start a workflow. Answer with its result if that comes within `wait`, and else with 202."""
    app, key = temporal._application, request.headers.get(KEY_HEADER)
    return _response(
        block_with_context(app, start_reply, app, key, workflow, args, status_url, **options)
    )


async def astart_response(
    request: HttpRequest,
    workflow: Run[W, *Ts, R],
    /,
    *args: *Ts,
    status_url: Callable[[str], str],
    **options: Unpack[AnswerOptions],
) -> HttpResponse:
    key = request.headers.get(KEY_HEADER)
    return _response(
        await start_reply(temporal._application, key, workflow, args, status_url, **options)
    )


def status_response(workflow_id: str) -> HttpResponse:
    """How a workflow stands. The view must first check that the caller may know."""
    return _response(block(status_reply, temporal._application, workflow_id))


async def astatus_response(workflow_id: str) -> HttpResponse:
    return _response(await status_reply(temporal._application, workflow_id))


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
