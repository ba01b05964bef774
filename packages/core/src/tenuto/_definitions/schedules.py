"""`tenuto.schedule`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack, overload

from temporalio.client import ScheduleOverlapPolicy
from temporalio.common import RetryPolicy

from tenuto._base.durations import Duration
from tenuto._base.errors import suggest
from tenuto._base.generics import R, Run, Ts, W

ATTRIBUTE = "__tenuto_schedules__"


class ScheduleOptions(TypedDict, total=False):
    cron: str
    every: Duration
    time_zone: str
    jitter: Duration
    overlap: ScheduleOverlapPolicy
    catchup_window: Duration
    pause_on_failure: bool
    task_queue: str
    execution_timeout: Duration
    run_timeout: Duration
    retry_policy: RetryPolicy


@dataclass(frozen=True)
class Declared:
    id: str
    workflow: object
    args: tuple[object, ...]
    options: Mapping[str, Any]
    module: str


@overload
def schedule(
    id: str, workflow: Run[W, *Ts, R], /, *args: *Ts, **options: Unpack[ScheduleOptions]
) -> None: ...
@overload
def schedule(
    id: str, workflow: str, /, *args: object, **options: Unpack[ScheduleOptions]
) -> None: ...
def schedule(id: str, workflow: Any, /, *args: Any, **options: Any) -> None:  # type: ignore[misc]
    """Declare a schedule, in a discovered module. `schedules apply` puts it on the server."""
    known = ScheduleOptions.__annotations__
    for name in options.keys() - known.keys():
        raise TypeError(f"The schedule {id!r}: unknown option {name!r}. {suggest(name, known)}")
    module = sys._getframe(1).f_globals
    module.setdefault(ATTRIBUTE, []).append(
        Declared(id, workflow, args, options, module["__name__"])
    )
