"""Opt-in HTTP helpers."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar, TypeVarTuple, Unpack
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tenuto import Progress, ext
from tenuto_fastapi._clients import temporal_of

__all__ = [
    "add_error_handlers",
    "codec_router",
    "dashboard_router",
    "events_response",
    "start_response",
    "start_schema",
    "status_response",
    "status_schema",
]

R = TypeVar("R")
Ts = TypeVarTuple("Ts")


class WorkflowStatus(BaseModel, Generic[R]):
    id: str
    status: Literal[
        "running", "completed", "failed", "canceled", "terminated", "timed_out", "continued_as_new"
    ]
    result: R | None = None
    status_url: str | None = None
    progress: Progress | None = None
    detail: str | None = None


class WorkflowProblem(BaseModel):
    detail: str


def add_error_handlers(app: FastAPI) -> None:
    """Answer Temporal's errors with 404, 409, 413, 422, 503 and 504."""

    async def handle(request: Request, error: Exception) -> Response:
        return _response(ext.Replies.to_error(error) or ext.Reply(500))

    for kind in ext.Replies.ERRORS:
        app.add_exception_handler(kind, handle)


async def start_response(
    request: Request,
    workflow: ext.Run[Any, *Ts, object] | Callable[[*Ts], object],
    /,
    *args: *Ts,
    status_url: Callable[[str], object],
    **options: Unpack[ext.ReplyOptions],
) -> Response:
    """Start a workflow or a job. Answer with its result if that comes within `wait`, or 202."""
    replies = ext.Replies(temporal_of(request))
    key = request.headers.get(replies.KEY_HEADER)
    return _response(await replies.astart(key, workflow, args, status_url, **options))


async def status_response(request: Request, workflow_id: str) -> Response:
    """Respond with a workflow's status. The route must authorise the caller first."""
    return _response(await ext.Replies(temporal_of(request)).astatus(workflow_id))


async def events_response(
    request: Request, workflow_id: str, *, wait_for_start: bool = False
) -> Response:
    """A workflow's progress, events and final status, for a browser's `EventSource`.

    The route must authorise the caller first. With `wait_for_start`, a workflow that
    doesn't exist is waited for, and gets no 404.
    """
    replies = ext.Replies(temporal_of(request))
    last_id = request.headers.get(replies.LAST_ID_HEADER)
    reply = await replies.aevents(workflow_id, last_id, wait_for_start=wait_for_start)
    if isinstance(reply, ext.Reply):
        return _response(reply)
    return StreamingResponse(reply, headers=reply.HEADERS)


def start_schema(result: object) -> dict[str, Any]:
    """Describe a start for OpenAPI: `@app.post("/trips", **start_schema(Itinerary))`."""
    schema = status_schema(result)
    model = schema["response_model"]
    schema["responses"] = _problems(409, 413, 503) | {
        202: {"model": model, "description": "The work is still running. Poll status_url."},
        500: {"model": model, "description": "The work has ended without a result."},
    }
    key = {
        "name": ext.Replies.KEY_HEADER,
        "in": "header",
        "schema": {"type": "string", "maxLength": ext.Replies.MAX_KEY_LENGTH},
    }
    return schema | {"openapi_extra": {"parameters": [key]}}


def status_schema(result: Any) -> dict[str, Any]:
    """Describe a status for OpenAPI: `@app.get("/trips/{id}", **status_schema(Itinerary))`."""
    return {"response_model": WorkflowStatus[result], "responses": _problems(404, 503)}


def _problems(*statuses: int) -> dict[int, object]:
    details = dict(ext.Replies.ERRORS.values())
    return {
        status: {"model": WorkflowProblem, "description": details[status]} for status in statuses
    }


def codec_router(*, authorize: Callable[..., object]) -> APIRouter:
    """The routes for Temporal's UI: `app.include_router(codec_router(...), prefix="/codec")`.

    `authorize` is a dependency that returns True.
    """
    ext.CodecEndpoint.require_check(authorize)
    router = APIRouter(include_in_schema=False)

    @router.options("/{action}")
    async def preflight(request: Request) -> Response:
        return _response(ext.CodecEndpoint(temporal_of(request)).preflight())

    @router.post("/{action}")
    async def convert(
        action: Literal["encode", "decode"], request: Request, verdict: object = Depends(authorize)
    ) -> Response:
        codec = ext.CodecEndpoint(temporal_of(request))
        if refusal := codec.refusal(verdict, request.headers.get("content-type")):
            return _response(refusal)
        return _response(await codec.aconvert(action, await _read(request, codec.BYTES_TO_READ)))

    return router


def dashboard_router(
    *,
    authorize: Callable[..., object],
    may_act: Callable[..., object] | None = None,
    who: Callable[..., object] | None = None,
) -> APIRouter:
    """The pages for support staff: `app.include_router(dashboard_router(...), prefix="/ops")`.

    All three are dependencies. `authorize` returns True for those who may look, and `may_act` for
    those who may also change things. `who` returns the user's name, for the log.
    """
    ext.Dashboard.require_check(authorize)

    async def check(verdict: object = Depends(authorize)) -> None:
        if refusal := ext.Dashboard.refusal(verdict):
            raise HTTPException(refusal.status, refusal.body.decode())

    async def page(
        request: Request,
        is_allowed: object = Depends(may_act or (lambda: False)),
        user: object = Depends(who or (lambda: None)),
    ) -> Response:
        asked = ext.DashboardRequest(
            page=request.url.path.rpartition("/")[2],
            query=parse_qs(request.url.query, keep_blank_values=True),
            form=await _form(request) if request.method == "POST" else None,
            cookies=request.cookies,
            fetch_site=request.headers.get("sec-fetch-site"),
            address=request.client.host if request.client else None,
            may_act=is_allowed,
            user=user,
        )
        return _response(await run_in_threadpool(ext.Dashboard.reply, temporal_of(request), asked))

    router = APIRouter(include_in_schema=False, dependencies=[Depends(check)])
    for name in ("", *ext.Dashboard.PAGES, *ext.Dashboard.FILES):
        router.add_api_route(f"/{name}", page, methods=["GET", "POST"], name=f"tenuto_{name}")
    return router


async def _form(request: Request) -> dict[str, list[str]]:
    """Starlette's own parser needs python-multipart."""
    body = await _read(request, ext.Dashboard.MOST_BYTES + 1)
    if len(body) > ext.Dashboard.MOST_BYTES:
        raise HTTPException(413, "The form is too large.")
    return parse_qs(body.decode(errors="replace"), keep_blank_values=True)


async def _read(request: Request, enough: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) >= enough:
            break
    return bytes(body)


def _response(reply: ext.Reply) -> Response:
    return Response(reply.body, reply.status, reply.headers)
