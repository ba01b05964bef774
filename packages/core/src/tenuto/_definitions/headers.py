"""What travels beside a call's arguments. docs/formats.md lists these formats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import Priority, RetryPolicy

from tenuto._payloads.converter import ENCRYPTED, missing_key


class Header:
    """A dataclass as a JSON object. Fields that have their default are left out."""

    KEY: ClassVar[str]

    @classmethod
    def read(cls, headers: Mapping[str, Payload]) -> Self:
        if cls.KEY not in headers:
            return cls()
        if headers[cls.KEY].metadata.get("encoding") == ENCRYPTED.encode():
            raise missing_key(headers[cls.KEY])
        header: Self = _adapter(cls).validate_json(headers[cls.KEY].data)
        return header

    def as_headers(self) -> dict[str, Payload]:
        data = _adapter(type(self)).dump_json(self, exclude_defaults=True)
        payload = Payload(metadata={"encoding": b"json/plain"}, data=data)
        return {} if data == b"{}" else {self.KEY: payload}


_adapters: dict[type, TypeAdapter[Any]] = {}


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


@dataclass(frozen=True)
class MessageParameters(Parameters):
    """For a signal or an update. A signal-with-start has one set of headers for both parts."""

    KEY = "tenuto-message-parameters-v1"


@dataclass(frozen=True)
class CallRules(Header):
    """For the worker that runs an activity."""

    KEY = "tenuto-rules-v1"

    retry_on: list[str] | None = None
    """In place of the declared classes."""
    parameters: Parameters = field(default=Parameters())
    key: str | None = None
    """The idempotency key that it had in a run that has been retried."""


@dataclass(frozen=True)
class StoredOptions:
    """The options of an activity's call, for another workflow to make it."""

    task_queue: str | None = None
    schedule_to_close_timeout: timedelta | None = None
    schedule_to_start_timeout: timedelta | None = None
    start_to_close_timeout: timedelta | None = None
    heartbeat_timeout: timedelta | None = None
    retry_policy: RetryPolicy | None = None
    cancellation_type: workflow.ActivityCancellationType | None = None
    priority: Priority | None = None
    summary: str | None = None
    activity_id: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        return cls(**{k: v for k, v in options.items() if k in cls.__annotations__})

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Many:
    """The options of a map."""

    count: int
    arity: int
    concurrency: int
    batch_size: int
    return_exceptions: bool


@dataclass(frozen=True)
class JobPlan(Header):
    """For a job's workflow. What it leaves out is as the activity declares it, when it runs."""

    KEY = "tenuto-job-v1"

    options: StoredOptions = field(default=StoredOptions())
    rules: CallRules = field(default=CallRules())
    cleared: Sequence[str] = ()
    """Declared options that this call has set to None."""
    start_delay: timedelta | None = None
    start_at: datetime | None = None
    debounce: timedelta | None = None
    max_wait: timedelta | None = None
    calls: tuple[datetime, datetime] | None = None
    """The first and the last of those that an earlier run has left to this one."""
    semaphore: tuple[str, int] | None = None
    many: Many | None = None
    parts_token: str | None = None
    """Marks the signals that bring the items that didn't fit in its start."""

    def over(self, declared: Mapping[str, Any]) -> StoredOptions:
        """The options of its activity's call."""
        kept = {name: value for name, value in declared.items() if name not in self.cleared}
        return StoredOptions.of(kept | self.options.given())


@dataclass(frozen=True)
class Items(Header):
    """For a batch, or a child workflow, that runs some of a map's items."""

    KEY = "tenuto-items-v1"

    activity: str
    options: StoredOptions
    rules: CallRules
    many: Many
    label: str
    """Tells its map from the others of a run."""
    first: int = 0
