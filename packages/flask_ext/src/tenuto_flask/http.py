"""Opt-in HTTP helpers."""

from collections.abc import Callable

from flask import Blueprint, Response, current_app, request

from tenuto._client.loops import run_blocking
from tenuto._http import codec
from tenuto._http.replies import Reply

__all__ = ["codec_blueprint"]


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
