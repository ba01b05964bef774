"""Opt-in HTTP helpers."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVarTuple, Unpack

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import connections
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import include, path
from django.utils.deprecation import MiddlewareMixin
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from tenuto import ext
from tenuto_django import temporal

__all__ = [
    "ErrorMiddleware",
    "aevents_response",
    "astart_response",
    "astatus_response",
    "codec_urls",
    "events_response",
    "start_response",
    "status_response",
]

Ts = TypeVarTuple("Ts")


class ErrorMiddleware(MiddlewareMixin):
    """Answers Temporal's errors with 404, 409, 413, 422, 503 and 504."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """Return the response for a Temporal error that a view raised, or None for any other."""
        reply = ext.Replies.to_error(error)
        return _response(reply) if reply else None


def start_response(
    request: HttpRequest,
    workflow: ext.Run[Any, *Ts, object] | Callable[[*Ts], object],
    /,
    *args: *Ts,
    status_url: Callable[[str], str],
    **options: Unpack[ext.ReplyOptions],
) -> HttpResponse:
    """Start a workflow or a job. Answer with its result if that comes within `wait`, or 202."""
    key = request.headers.get(ext.Replies.KEY_HEADER)
    return _response(ext.Replies(temporal).start(key, workflow, args, status_url, **options))


async def astart_response(
    request: HttpRequest,
    workflow: ext.Run[Any, *Ts, object] | Callable[[*Ts], object],
    /,
    *args: *Ts,
    status_url: Callable[[str], str],
    **options: Unpack[ext.ReplyOptions],
) -> HttpResponse:
    """`start_response` for an async view."""
    key = request.headers.get(ext.Replies.KEY_HEADER)
    return _response(await ext.Replies(temporal).astart(key, workflow, args, status_url, **options))


def status_response(workflow_id: str) -> HttpResponse:
    """Respond with a workflow's status. The view must authorise the caller first."""
    return _response(ext.Replies(temporal).status(workflow_id))


async def astatus_response(workflow_id: str) -> HttpResponse:
    """`status_response` for an async view."""
    return _response(await ext.Replies(temporal).astatus(workflow_id))


def events_response(
    request: HttpRequest, workflow_id: str, *, wait_for_start: bool = False
) -> HttpResponseBase:
    """A workflow's progress, events and final status, for a browser's `EventSource`.

    The view must authorise the caller first. With `wait_for_start`, a workflow that
    doesn't exist is waited for, and gets no 404.
    """
    last_id, is_brief = _of_a_reader(request)
    replies = ext.Replies(temporal)
    return _streamed(
        request,
        replies.events(workflow_id, last_id, wait_for_start=wait_for_start, is_brief=is_brief),
    )


async def aevents_response(
    request: HttpRequest, workflow_id: str, *, wait_for_start: bool = False
) -> HttpResponseBase:
    """`events_response` for an async view."""
    last_id, is_brief = _of_a_reader(request)
    reply = await ext.Replies(temporal).aevents(
        workflow_id, last_id, wait_for_start=wait_for_start, is_brief=is_brief
    )
    return _streamed(request, reply)


def codec_urls(*, authorize: Callable[[HttpRequest], bool]) -> Any:
    """The URLs for Temporal's UI: `path("codec/", codec_urls(authorize=is_operator))`."""
    ext.CodecEndpoint.require_check(authorize)

    @csrf_exempt  # The view changes nothing, and only the UI's origin can read the answer.
    @require_http_methods(["POST", "OPTIONS"])
    def view(request: HttpRequest, action: str) -> HttpResponse:
        codec = ext.CodecEndpoint(temporal)
        if request.method == "OPTIONS":
            return _response(codec.preflight())
        refusal = codec.refusal(authorize(request), request.content_type)
        return _response(refusal or codec.convert(action, request.read(codec.BYTES_TO_READ)))

    view.login_required = False  # type: ignore[attr-defined]  # A preflight has no cookie.
    return include([path(action, view, {"action": action}) for action in ext.CodecEndpoint.ACTIONS])


def _response(reply: ext.Reply) -> HttpResponse:
    return HttpResponse(reply.body, status=reply.status, headers=reply.headers)


def _of_a_reader(request: HttpRequest) -> tuple[str | None, bool]:
    has_one_thread = request.META.get("wsgi.multithread") is False
    return request.headers.get(ext.Replies.LAST_ID_HEADER), has_one_thread


def _streamed(request: HttpRequest, reply: ext.Reply | ext.EventStream) -> HttpResponseBase:
    if isinstance(reply, ext.Reply):
        return _response(reply)

    def chunks() -> Iterator[bytes]:
        _release_connections()
        yield from reply

    async def achunks() -> AsyncIterator[bytes]:
        await sync_to_async(_release_connections)()
        async for chunk in reply:
            yield chunk

    # Django would read the other kind of iterator to its end before sending anything.
    content = achunks() if isinstance(request, ASGIRequest) else chunks()
    return StreamingHttpResponse(content, headers=reply.HEADERS)


def _release_connections() -> None:
    """Close the request's connections, or each reader would keep one while it listens."""
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.close()
