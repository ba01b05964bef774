"""An activity's options: checking them, layering them, and handing them to the SDK."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import Protocol, TypeAlias, TypedDict, runtime_checkable

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy, TypedSearchAttributes

from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import suggest
from tenuto._base.generics import Options
from tenuto._base.options import SearchAttributes, for_the_sdk

Errors: TypeAlias = type[BaseException] | tuple[type[BaseException], ...]

AUTO_HEARTBEAT_TIMEOUT = timedelta(seconds=10)
_ABOUT_RETRIES = "Use max_attempts=, and name exceptions with retry_on= or non_retryable=."

_CELERYS = {
    "countdown": "start_delay",
    "eta": "start_at",
    "queue": "task_queue",
    "task_id": "id",
    "link_error": "on_failure",
    "time_limit": "start_to_close_timeout",
    "soft_time_limit": "start_to_close_timeout",
}


@runtime_checkable
class Limit(Protocol):
    """A `tenuto.Semaphore`."""

    @property
    def key(self) -> str: ...
    @property
    def limit(self) -> int: ...
    async def __aenter__(self) -> None: ...
    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None: ...


class SdkOptions(TypedDict, total=False):
    task_queue: str | None
    schedule_to_close_timeout: Duration | None
    schedule_to_start_timeout: Duration | None
    start_to_close_timeout: Duration | None
    heartbeat_timeout: Duration | None
    retry_policy: RetryPolicy | None
    cancellation_type: workflow.ActivityCancellationType
    priority: Priority | int
    summary: str | None
    activity_id: str | None
    local_retry_threshold: Duration | None


class ActivityOptions(SdkOptions, total=False):
    max_attempts: int | None
    retry_on: Errors | None
    semaphore: Limit | None


class JobOptions(TypedDict, total=False):
    """A declaration can have these too. A workflow's call of the activity leaves them out."""

    expires: Duration | datetime | None
    on_failure: Callable[..., object] | None


class DeclaredOptions(ActivityOptions, JobOptions, total=False):
    pass


class EnqueueOptions(TypedDict, total=False):
    id: str | None
    start_delay: Duration | None
    start_at: datetime | None
    debounce: Duration | None
    max_wait: Duration | None
    memo: Mapping[str, object] | None
    search_attributes: SearchAttributes | None


class CallOptions(DeclaredOptions, EnqueueOptions, total=False):
    pass


class ByNameOptions(EnqueueOptions, total=False):
    task_queue: str | None
    expires: Duration | datetime | None
    priority: Priority | int


_KINDS: dict[str, type] = {
    "task_queue": str,
    "summary": str,
    "activity_id": str,
    "id": str,
    "cancellation_type": workflow.ActivityCancellationType,
    "start_at": datetime,
    "max_attempts": int,
    "semaphore": Limit,
    "memo": Mapping,
    "search_attributes": TypedSearchAttributes,
}


def validated(options: Mapping[str, object], known: Collection[str], label: str) -> Options:
    for name in options.keys() - known:
        advice = _ABOUT_RETRIES if re.search("retries|^retry|autoretry", name) else ""
        advice = f"Use {_CELERYS[name]}=." if name in _CELERYS else advice
        raise TypeError(f"{label}: unknown option {name!r}. {advice or suggest(name, known)}")
    try:
        return _converted(options)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{label}: {error}") from None


def _converted(options: Mapping[str, object]) -> Options:
    checked = for_the_sdk(options)
    given = {name for name, value in checked.items() if value is not None}
    for name in given & _KINDS.keys():
        if not isinstance(checked[name], _KINDS[name]) or isinstance(checked[name], bool):
            kind = "tenuto.Semaphore" if name == "semaphore" else _KINDS[name].__name__
            raise TypeError(f"{name} must be of the type {kind}.")
    for name in given & {"debounce", "max_wait", "expires", "start_at"}:
        if name in ("debounce", "max_wait") or not isinstance(checked[name], datetime):
            checked[name] = as_timedelta(checked[name], name)
        elif checked[name].utcoffset() is None:
            raise ValueError(f"{name} needs a time zone, as in datetime.now(UTC).")
    if "on_failure" in given and not hasattr(checked["on_failure"], "__tenuto_spec__"):
        raise TypeError("on_failure must be what @tenuto.activity has declared.")
    for name in given & {"retry_on", "non_retryable"}:
        checked[name] = exception_classes(checked[name], name)
    if "max_attempts" in given and checked["max_attempts"] < 1:
        raise ValueError("max_attempts must be 1 or more, or None for no limit.")
    return checked


def exception_classes(value: object, name: str) -> tuple[type[BaseException], ...]:
    errors = tuple(value) if isinstance(value, tuple | list) else (value,)
    for error in errors:
        if not (isinstance(error, type) and issubclass(error, BaseException)):
            raise TypeError(f"{name} takes exception classes, not {error!r}")
    return errors


def class_name(cls: type) -> str:
    """How `retry_on` travels from a call to its worker."""
    return f"{cls.__module__}:{cls.__qualname__}"


def layered(*layers: Options) -> Options:
    """Each stands over those before it."""
    options: Options = {}
    for layer in layers:
        if getattr(layer.get("retry_policy"), "maximum_attempts", 0):
            options.pop("max_attempts", None)
        options |= layer
    return options


def sdk_options(options: Options) -> Options:
    plain = {name: value for name, value in options.items() if name in SdkOptions.__annotations__}
    if "max_attempts" in options:
        policy, most = options.get("retry_policy") or RetryPolicy(), options["max_attempts"] or 0
        plain["retry_policy"] = dataclasses.replace(policy, maximum_attempts=most)
    if options.get("auto_heartbeat") and not plain.get("heartbeat_timeout"):
        plain["heartbeat_timeout"] = AUTO_HEARTBEAT_TIMEOUT
    return plain


def has_timeout(options: Options) -> bool:
    return bool(options.get("start_to_close_timeout") or options.get("schedule_to_close_timeout"))


def needs_timeout(name: str) -> str:
    return (
        f"{name} needs start_to_close_timeout or schedule_to_close_timeout, as in "
        "@tenuto.activity(start_to_close_timeout=30), or in the activity_defaults setting."
    )
