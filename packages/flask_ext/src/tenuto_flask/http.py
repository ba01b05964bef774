"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Any, TypeVarTuple, Unpack

from flask import Blueprint, Flask, Response, abort, current_app, request

from tenuto import ext

__all__ = [
    "add_error_handlers",
    "codec_blueprint",
    "dashboard_blueprint",
    "events_response",
    "start_response",
    "status_response",
]

Ts = TypeVarTuple("Ts")


def add_error_handlers(app: Flask | Blueprint) -> None:
    """Answer Temporal's errors with 404, 409, 413, 422, 503 and 504."""

    def handle(error: Exception) -> Response:
        return _response(ext.Replies.to_error(error) or ext.Reply(500))

    for kind in ext.Replies.ERRORS:
        app.register_error_handler(kind, handle)


def start_response(
    workflow: ext.Run[Any, *Ts, object] | Callable[[*Ts], object],
    /,
    *args: *Ts,
    status_url: Callable[[str], str],
    **options: Unpack[ext.ReplyOptions],
) -> Response:
    """Start a workflow or a job. Answer with its result if that comes within `wait`, or 202."""
    replies = ext.Replies(current_app.extensions["tenuto"])
    key = request.headers.get(replies.KEY_HEADER)
    return _response(replies.start(key, workflow, args, status_url, **options))


def status_response(workflow_id: str) -> Response:
    """Respond with a workflow's status. The view must authorise the caller first."""
    return _response(ext.Replies(current_app.extensions["tenuto"]).status(workflow_id))


def events_response(workflow_id: str, *, wait_for_start: bool = False) -> Response:
    """A workflow's progress, events and final status, for a browser's `EventSource`.

    The view must authorise the caller first. With `wait_for_start`, a workflow that
    doesn't exist is waited for, and gets no 404.
    """
    reply = ext.Replies(current_app.extensions["tenuto"]).events(
        workflow_id,
        request.headers.get(ext.Replies.LAST_ID_HEADER),
        wait_for_start=wait_for_start,
        is_brief=not request.is_multithread,
    )
    if isinstance(reply, ext.Reply):
        return _response(reply)
    return Response(iter(reply), headers=reply.HEADERS)


def codec_blueprint(*, authorize: Callable[[], bool]) -> Blueprint:
    """The routes for Temporal's UI: `app.register_blueprint(codec_blueprint(...), ...)`."""
    ext.CodecEndpoint.require_check(authorize)
    blueprint = Blueprint("tenuto_codec", __name__)

    @blueprint.route(f"/<any{ext.CodecEndpoint.ACTIONS}:action>", methods=["POST", "OPTIONS"])
    def convert(action: str) -> Response:
        codec = ext.CodecEndpoint(current_app.extensions["tenuto"])
        if request.method == "OPTIONS":
            return _response(codec.preflight())
        refusal = codec.refusal(authorize(), request.content_type)
        return _response(refusal or codec.convert(action, request.stream.read(codec.BYTES_TO_READ)))

    return blueprint


def dashboard_blueprint(
    *,
    authorize: Callable[[], bool],
    may_act: Callable[[], bool] | None = None,
    who: Callable[[], object] | None = None,
) -> Blueprint:
    """The pages for support staff: `app.register_blueprint(dashboard_blueprint(...), ...)`.

    `authorize` returns True for those who may look, and `may_act` for those who may also change
    things. `who` returns the user's name, for the log.
    """
    ext.Dashboard.require_check(authorize)
    blueprint = Blueprint("tenuto_dashboard", __name__)
    names = (*ext.Dashboard.PAGES, *ext.Dashboard.FILES)

    @blueprint.url_value_preprocessor
    def exempt_from_flask_wtf(endpoint: str | None, values: object) -> None:
        """The pages have a token of their own. This runs before Flask-WTF looks for its."""
        if protection := current_app.extensions.get("csrf"):
            protection.exempt(blueprint)

    @blueprint.route("/", methods=["GET", "POST"])
    @blueprint.route(f"/<any{names}:name>", methods=["GET", "POST"])
    def page(name: str = "") -> Response:
        if refusal := ext.Dashboard.refusal(authorize()):
            return _response(refusal)
        if (request.content_length or 0) > ext.Dashboard.MOST_BYTES:
            abort(413)
        asked = ext.DashboardRequest(
            page=name,
            query=request.args.to_dict(flat=False),
            form=request.form.to_dict(flat=False) if request.method == "POST" else None,
            cookies=request.cookies,
            fetch_site=request.headers.get("Sec-Fetch-Site"),
            address=request.remote_addr,
            may_act=may_act and may_act(),
            user=who and who(),
        )
        return _response(ext.Dashboard.reply(current_app.extensions["tenuto"], asked))

    return blueprint


def _response(reply: ext.Reply) -> Response:
    return Response(reply.body, reply.status, reply.headers)
