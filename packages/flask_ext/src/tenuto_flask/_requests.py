"""Where Flask keeps a request's id and user."""

from collections.abc import Iterable
from typing import Any

from flask import Flask, current_app, has_request_context

from tenuto._context.requests import RequestValues
from tenuto._context.values import request_context


def pass_on_context(app: Flask) -> None:
    inner = app.wsgi_app

    def wsgi_app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        with request_context(_Values(environ.get("HTTP_X_REQUEST_ID"))):
            return inner(environ, start_response)

    app.wsgi_app = wsgi_app  # type: ignore[method-assign]


class _Values(RequestValues):
    def user_id(self) -> object:
        if not (has_request_context() and hasattr(current_app, "login_manager")):
            return None
        from flask_login import current_user

        return current_user.get_id()
