"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Any, Generic, Literal, Unpack

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from pydantic import BaseModel

from tenuto._client.options import R, Run, Ts, W
from tenuto._http import codec
from tenuto._http.errors import STATUSES, reply_to
from tenuto._http.replies import Reply
from tenuto._http.starting import (
    KEY_HEADER,
    MAX_KEY_LENGTH,
    AnswerOptions,
    start_reply,
    status_reply,
)
from tenuto_fastapi._clients import temporal_of

__all__ = [
    "add_error_handlers",
    "codec_router",
    "start_response",
    "start_schema",
    "status_response",
    "status_schema",
]


class WorkflowStatus(BaseModel, Generic[R]):
    id: str
    status: Literal[
        "running", "completed", "failed", "canceled", "terminated", "timed_out", "continued_as_new"
    ]
    result: R | None = None
    status_url: str | None = None


class WorkflowProblem(BaseModel):
    detail: str


def add_error_handlers(app: FastAPI) -> None:
    """Answer Temporal's errors with 404, 409, 413, 422, 503 and 504."""

    async def handle(request: Request, error: Exception) -> Response:
        return _response(reply_to(error) or Reply(500))

    for kind in STATUSES:
        app.add_exception_handler(kind, handle)


async def start_response(
    request: Request,
    workflow: Run[W, *Ts, R],
    /,
    *args: *Ts,
    status_url: Callable[[str], object],
    **options: Unpack[AnswerOptions],
) -> Response:
    """Start a workflow. Answer with its result if that comes within `wait`, and else with 202."""
    app, key = temporal_of(request)._application, request.headers.get(KEY_HEADER)
    return _response(
        await start_reply(app, key, workflow, args, lambda id: str(status_url(id)), **options)
    )


async def status_response(request: Request, workflow_id: str) -> Response:
    """How a workflow stands. The route must first check that the caller may know."""
    return _response(await status_reply(temporal_of(request)._application, workflow_id))


def start_schema(result: Any) -> dict[str, Any]:
    """For OpenAPI: `@app.post("/trips", **start_schema(Itinerary))`."""
    schema = status_schema(result)
    model = schema["response_model"]
    schema["responses"] = _problems(409, 413, 503) | {
        202: {"model": model, "description": "It is still running. Ask status_url."},
        500: {"model": model, "description": "It has ended without a result."},
    }
    key = {
        "name": KEY_HEADER,
        "in": "header",
        "schema": {"type": "string", "maxLength": MAX_KEY_LENGTH},
    }
    return schema | {"openapi_extra": {"parameters": [key]}}


def status_schema(result: Any) -> dict[str, Any]:
    """For OpenAPI: `@app.get("/trips/{id}", **status_schema(Itinerary))`."""
    return {"response_model": WorkflowStatus[result], "responses": _problems(404, 503)}


def _problems(*statuses: int) -> dict[int, Any]:
    details = dict(STATUSES.values())
    return {
        status: {"model": WorkflowProblem, "description": details[status]} for status in statuses
    }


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
