"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Unpack

from flask import Blueprint, Flask, Response, current_app, request

from tenuto._client.bridge import block, block_with_context
from tenuto._client.loops import run_blocking
from tenuto._client.options import R, Run, Ts, W
from tenuto._http import codec
from tenuto._http.errors import STATUSES, reply_to
from tenuto._http.replies import Reply
from tenuto._http.starting import (
    KEY_HEADER,
    AnswerOptions,
    start_reply,
    status_reply,
)

__all__ = ["add_error_handlers", "codec_blueprint", "start_response", "status_response"]


def add_error_handlers(app: Flask | Blueprint) -> None:
    """Answer Temporal's errors with 404, 409, 413, 422, 503 and 504."""

    def handle(error: Exception) -> Response:
        return _response(reply_to(error) or Reply(500))

    for kind in STATUSES:
        app.register_error_handler(kind, handle)


def start_response(
    workflow: Run[W, *Ts, R],
    /,
    *args: *Ts,
    status_url: Callable[[str], str],
    **options: Unpack[AnswerOptions],
) -> Response:
    """Start a workflow. Answer with its result if that comes within `wait`, and else with 202."""
    app, key = current_app.extensions["tenuto"], request.headers.get(KEY_HEADER)
    return _response(
        block_with_context(app, start_reply, app, key, workflow, args, status_url, **options)
    )


def status_response(workflow_id: str) -> Response:
    """How a workflow stands. The view must first check that the caller may know."""
    return _response(block(status_reply, current_app.extensions["tenuto"], workflow_id))


def codec_blueprint(*, authorize: Callable[[], bool]) -> Blueprint:
    """For Temporal's UI: `app.register_blueprint(codec_blueprint(...), url_prefix="/codec")`."""
    codec.require_check(authorize)
    blueprint = Blueprint("tenuto_codec", __name__)

    @blueprint.route(f"/<any{codec.ACTIONS}:action>", methods=["POST", "OPTIONS"])
    def convert(action: str) -> Response:
        app = current_app.extensions["tenuto"]
        if request.method == "OPTIONS":
            return _response(codec.preflight(app))
        return _response(
            codec.refusal(app, authorize(), request.content_type)
            or run_blocking(
                codec.convert(app, action, request.stream.read(codec.MAX_BODY_BYTES + 1))
            )
        )

    return blueprint


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, reply.headers)
