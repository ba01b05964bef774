"""What a map tells its batches and its child workflows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy

from tenuto._definitions.headers import CallRules, Header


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
class Items(Header):
    """What a batch, or a child workflow, needs to run some of a map's items."""

    KEY = "tenuto-items-v1"

    activity: str
    options: StoredOptions
    rules: CallRules
    many: Many
    label: str
    """Tells its map from the others of a run."""
    first: int = 0
