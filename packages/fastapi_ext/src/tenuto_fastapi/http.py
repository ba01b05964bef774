"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Any, Literal

from fastapi import APIRouter, Depends, Request, Response

from tenuto._http import codec
from tenuto._http.replies import Reply
from tenuto_fastapi._clients import temporal_of

__all__ = ["codec_router"]


def codec_router(*, authorize: Callable[..., Any]) -> APIRouter:
    """For Temporal's UI: `app.include_router(codec_router(...), prefix="/codec")`.

    `authorize` is a dependency that returns True.
    """
    codec.require_check(authorize)
    router = APIRouter(include_in_schema=False)

    @router.options("/{action}")
    async def preflight(request: Request) -> Response:
        return _response(codec.preflight(temporal_of(request)._application))

    @router.post("/{action}")
    async def convert(
        action: Literal["encode", "decode"], request: Request, verdict: Any = Depends(authorize)
    ) -> Response:
        app = temporal_of(request)._application
        if refusal := codec.refusal(app, verdict, request.headers.get("content-type")):
            return _response(refusal)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > codec.MAX_BODY_BYTES:
                break
        return _response(await codec.convert(app, action, bytes(body)))

    return router


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, reply.headers)
