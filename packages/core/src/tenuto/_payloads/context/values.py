"""The context of the running request, workflow or activity."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FrameType, MappingProxyType
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import Payload

from tenuto._base.errors import PayloadTooLargeError
from tenuto._base.units_of_work import unit_of_work
from tenuto._payloads.context.requests import RequestValues
from tenuto._payloads.converter import Converter, JsonConverter
from tenuto._payloads.fit import change_on_the_way

HEADER = "tenuto-context-v1"
SIZE_LIMIT = 4096

_json, _converter = JsonConverter(), Converter()


@dataclass
class _Bound:
    values: Mapping[str, object]
    request: RequestValues | None = None


_bound: ContextVar[_Bound | None] = ContextVar("tenuto_context", default=None)


def current_context() -> Mapping[str, Any]:
    """The context values from the starting request. In a request, those that it would pass on."""
    values, request = (bound := _current()).values, bound.request
    return MappingProxyType({**request.read(), **values} if request else dict(values))


async def read_context() -> Mapping[str, object]:
    """`current_context` for a coroutine, where finding the user must not block."""
    values, request = (bound := _current()).values, bound.request
    return {**await request.aread(), **values} if request else values


def passed_on_context() -> Mapping[str, object]:
    """The context without looking up the request's user, which a log call must never do."""
    values, request = (bound := _current()).values, bound.request
    return {"request_id": request.request_id, **values} if request else dict(values)


def bind_context(**values: object) -> AbstractContextManager[None]:
    """Add context values for the work that is started inside a `with` block."""
    outer = _current()
    if not (workflow.in_workflow() and workflow.unsafe.is_replaying()):
        for name, value in values.items():
            if change := change_on_the_way(value, None, _converter, is_for_the_plain_sdk=False):
                raise change.refusing(f"The context's {name!r}")
    merged = {**outer.values, **from_headers({HEADER: _encode(values)})}
    _encode(merged)
    if _bound.get() and _is_in_a_threaded_dependency():
        return _changing(outer, merged)
    return _using(_Bound(merged, outer.request))


def is_in_a_request() -> bool:
    return _current().request is not None


@contextmanager
def request_context(request: RequestValues) -> Iterator[None]:
    """Wrap a request, so that the work that it starts gets its context values."""
    outer = unit_of_work.get()
    unit_of_work.set(request)
    try:
        with _using(_Bound(_current().values, request)):
            yield
    finally:
        unit_of_work.set(outer)


def fixed_context(values: Mapping[str, object]) -> AbstractContextManager[None]:
    return _using(_Bound(values))


def adopt_context(headers: Mapping[str, Payload]) -> None:
    """Take the context from an activity's headers, for the rest of its task."""
    _bound.set(_Bound(from_headers(headers)))


def with_context(
    headers: Mapping[str, Payload], values: Mapping[str, object]
) -> Mapping[str, Payload]:
    if not values:
        return headers
    return {**headers, HEADER: _encode(values)}


def from_headers(headers: Mapping[str, Payload]) -> dict[str, object]:
    values: Any = _json.from_payload(headers[HEADER]) if HEADER in headers else {}
    return dict(values)


def _current() -> _Bound:
    if bound := _bound.get():
        return bound
    return _Bound(from_headers(workflow.info().headers) if workflow.in_workflow() else {})


def _encode(values: Mapping[str, object]) -> Payload:
    payload = _json.to_payload(dict(values))
    if len(payload.data) > SIZE_LIMIT:
        raise PayloadTooLargeError("The context", len(payload.data), SIZE_LIMIT)
    return payload


@contextmanager
def _using(bound: _Bound) -> Iterator[None]:
    # Set back, not reset by token: frameworks may leave a block in another context.
    outer = _bound.get()
    _bound.set(bound)
    try:
        yield
    finally:
        _bound.set(outer)


def _is_in_a_threaded_dependency() -> bool:
    """Whether the caller is a generator that runs alone on a pool's thread, up to its `yield`.

    That thread has a copy of the context, so what is set there would be lost at the `yield`.
    """
    frame: FrameType | None = sys._getframe(2)
    if not (frame and frame.f_code.co_flags & inspect.CO_GENERATOR):
        return False
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("anyio", "concurrent"):
            return True
        is_glue = package in ("contextlib", "fastapi", "tenuto")
        if not (is_glue or frame.f_code.co_flags & inspect.CO_GENERATOR):
            return False
        frame = frame.f_back
    return False


@contextmanager
def _changing(shared: _Bound, values: Mapping[str, object]) -> Iterator[None]:
    before, shared.values = shared.values, values
    try:
        yield
    finally:
        shared.values = before
