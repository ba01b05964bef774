"""The context of the running request, workflow or activity."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, NamedTuple

from temporalio import workflow
from temporalio.api.common.v1 import Payload

from tenuto._base.errors import PayloadTooLargeError
from tenuto._context.requests import RequestValues
from tenuto._payloads.writing import write_json

HEADER = "tenuto-context-v1"
SIZE_LIMIT = 4096


class _Bound(NamedTuple):
    values: Mapping[str, object]
    request: RequestValues | None = None


_bound: ContextVar[_Bound | None] = ContextVar("tenuto_context", default=None)


def current_context() -> Mapping[str, Any]:
    """What the starting request passed on. In a request: what it would pass on now."""
    values, request = _current()
    return MappingProxyType({**request.read(), **values} if request else dict(values))


async def read_context() -> Mapping[str, object]:
    """`current_context` for a coroutine, where finding the user must not block."""
    values, request = _current()
    return {**await request.aread(), **values} if request else values


def passed_on_context() -> Mapping[str, object]:
    """The context without asking a request anything, which a log call must never do."""
    values, request = _current()
    return {"request_id": request.request_id, **values} if request else dict(values)


def bind_context(**values: object) -> AbstractContextManager[None]:
    """Add to what is passed on, for the length of a `with` block. Values travel as JSON."""
    outer = _current()
    merged = {**outer.values, **json.loads(write_json(values))}
    _encode(merged)
    return _using(_Bound(merged, outer.request))


def request_context(request: RequestValues) -> AbstractContextManager[None]:
    """Surround a request with this, so that what it starts gets its values."""
    return _using(_Bound(_current().values, request))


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
    return {**headers, HEADER: Payload(metadata={"encoding": b"json/plain"}, data=_encode(values))}


def from_headers(headers: Mapping[str, Payload]) -> dict[str, object]:
    return json.loads(headers[HEADER].data) if HEADER in headers else {}


def _current() -> _Bound:
    if bound := _bound.get():
        return bound
    return _Bound(from_headers(workflow.info().headers) if workflow.in_workflow() else {})


def _encode(values: Mapping[str, object]) -> bytes:
    data = write_json(dict(values))
    if len(data) > SIZE_LIMIT:
        raise PayloadTooLargeError("The context", len(data), SIZE_LIMIT)
    return data


@contextmanager
def _using(bound: _Bound) -> Iterator[None]:
    # Set back, not reset by token: frameworks may leave a block in another context.
    outer = _bound.get()
    _bound.set(bound)
    try:
        yield
    finally:
        _bound.set(outer)
