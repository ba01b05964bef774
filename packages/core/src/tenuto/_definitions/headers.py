"""What travels beside a call's arguments. docs/formats.md lists these formats."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from tenuto._payloads.converter import ENCRYPTED, missing_key

_SMALL = 1024
_outgoing: ContextVar[list[Mapping[str, Payload]]] = ContextVar("tenuto_headers")


@contextmanager
def sending(headers: Mapping[str, Payload]) -> Iterator[None]:
    """Give headers to the first call inside. The SDK lets only an interceptor add any."""
    _outgoing.set(unsent := [headers])
    try:
        yield
    finally:
        unsent.clear()


def take_outgoing() -> dict[str, Payload] | None:
    """In an interceptor: the headers of `sending`, or None for a call that the app made itself."""
    unsent = _outgoing.get(None)
    return copy.deepcopy(dict(unsent.pop())) if unsent else None  # Encryption works in place.


class Header:
    """A dataclass as a JSON object. Fields that have their default are left out."""

    KEY: ClassVar[str]

    @classmethod
    def read(cls, headers: Mapping[str, Payload]) -> Self:
        if cls.KEY not in headers:
            return cls()
        if (payload := headers[cls.KEY]).metadata.get("encoding") == ENCRYPTED.encode():
            raise missing_key(payload)
        data = payload.data
        parse: Any = _parsed if len(data) < _SMALL else _parsed.__wrapped__
        header: Self = parse(cls, data)
        return header

    @classmethod
    def of_value(cls, value: RawValue) -> Self:
        return cls.read({cls.KEY: value.payload})

    def as_headers(self) -> dict[str, Payload]:
        payload = self.as_value().payload
        return {} if payload.data == b"{}" else {self.KEY: payload}

    def as_value(self) -> RawValue:
        """The same JSON as an argument or a result, whatever converter the app has."""
        data = _adapter(type(self)).dump_json(self, exclude_defaults=True)
        return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


_adapters: dict[type, TypeAdapter[Any]] = {}


@functools.lru_cache(maxsize=256)
def _parsed(cls: type, data: bytes) -> Any:
    """Several steps of each attempt read its rules."""
    return _adapter(cls).validate_json(data)


def _adapter(cls: type) -> TypeAdapter[Any]:
    if cls not in _adapters:
        with workflow.unsafe.sandbox_unrestricted(), workflow.unsafe.imports_passed_through():
            _adapters[cls] = TypeAdapter(cls)
    return _adapters[cls]


@dataclass(frozen=True)
class Parameters(Header):
    """What the sender of some arguments takes their receiver's parameters to be."""

    KEY = "tenuto-parameters-v1"

    names: tuple[str, ...] = ()
    skipped: tuple[int, ...] = ()
    """The positions that were not passed. They hold the sender's default, for other languages."""
    keywords: tuple[str, ...] = ()
    """The names of the last values, which were passed to `**kwargs`."""

    def by_name(self, values: Sequence[object]) -> dict[str, object]:
        """The values under the sender's names or, past those, under their positions."""
        count = len(values) - len(self.keywords)
        own = [name for name in self.names if not name.startswith("*")][:count]
        names = [*own, *map(str, range(len(own), count)), *self.keywords]
        return {
            names[index]: each for index, each in enumerate(values) if index not in self.skipped
        }


@dataclass(frozen=True)
class MessageParameters(Parameters):
    """The parameters of a signal or an update, which may share its headers with a start."""

    KEY = "tenuto-message-parameters-v1"


@dataclass(frozen=True)
class CallRules(Header):
    """What a call tells the worker that runs its activity."""

    KEY = "tenuto-rules-v1"

    retry_on: list[str] | None = None
    """The call's own `retry_on`, in place of the declared classes."""
    parameters: Parameters = field(default=Parameters())
    key: str | None = None
    """The idempotency key that it had in a run that has been retried."""
    semaphore: str | None = None
    """The key that the call's job holds."""
    expires_at: datetime | None = None
    """The time after which no attempt of the call may begin."""
    begin_by: datetime | None = None
    """The same for its first attempt alone."""
    job: str | None = None
    """The id of its job, for an item that runs in a child workflow or in a batch of jobs."""
    is_about_a_job: bool = False
    """Whether its values tell how a job has ended, and become the one `Job` that it takes."""
