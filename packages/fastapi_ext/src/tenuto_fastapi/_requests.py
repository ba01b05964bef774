"""Where ASGI keeps a request's id and user."""

from contextvars import ContextVar

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import tenuto
from tenuto import ext
from tenuto_fastapi._clients import SCOPE_KEY

serving: ContextVar[tenuto.Temporal | None] = ContextVar("tenuto_serving", default=None)
"""The `Temporal` of the app whose request this is."""


class TemporalMiddleware:
    def __init__(self, app: ASGIApp, temporal: tenuto.Temporal) -> None:
        self._app = app
        self._temporal = temporal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        scope[SCOPE_KEY] = self._temporal
        token, values = serving.set(self._temporal), _Values(scope)

        async def respond(message: Message) -> None:
            values.has_failed |= message.get("status", 200) >= 400
            await send(message)

        try:
            with ext.request_context(values):
                await self._app(scope, receive, respond)
        finally:
            serving.reset(token)


class _Values(ext.RequestValues):
    def __init__(self, scope: Scope) -> None:
        super().__init__(Headers(scope=scope).get("x-request-id"))
        self._scope = scope

    def user_id(self) -> object:
        """The `identity`, or else the `username`, of the user from AuthenticationMiddleware."""
        user = self._scope.get("user")
        if not getattr(user, "is_authenticated", False):
            return None
        try:
            return user.identity  # type: ignore[union-attr]
        except (NotImplementedError, AttributeError):
            return getattr(user, "username", None)
