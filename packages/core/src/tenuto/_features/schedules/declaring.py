"""`tenuto.schedule`."""

import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack, overload

from temporalio import activity
from temporalio.client import ScheduleOverlapPolicy
from temporalio.common import RetryPolicy

from tenuto._base.durations import Duration
from tenuto._base.errors import TenutoError, suggest
from tenuto._base.generics import R, Run, Ts, W
from tenuto._definitions.registry import Registry
from tenuto._payloads.context.values import is_in_a_request

ATTRIBUTE = "__tenuto_schedules__"


class ScheduleOptions(TypedDict, total=False):
    cron: str | None
    every: Duration | None
    time_zone: str | None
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
    id: str, workflow: Callable[[*Ts], object], /, *args: *Ts, **options: Unpack[ScheduleOptions]
) -> None: ...
@overload
def schedule(
    id: str, workflow: str, /, *args: object, **options: Unpack[ScheduleOptions]
) -> None: ...
def schedule(id: str, workflow: Any, /, *args: Any, **options: Any) -> None:  # type: ignore[misc]
    """Declare a schedule of a workflow, or of an activity as a job, in a discovered module.

    `schedules apply` puts it on the server.
    """
    refuse_unknown_options(id, options)
    if _is_at_run_time():
        raise TenutoError(
            f"tenuto.schedule({id!r}, ...) declares a schedule when its module is imported, and "
            "does nothing later. In a view or an activity, use client.set_schedule(...)."
        )
    module = sys._getframe(1).f_globals
    module.setdefault(ATTRIBUTE, []).append(
        Declared(id, workflow, args, options, module["__name__"])
    )


def declared_in(registry: Registry) -> list[Declared]:
    return [each for module in registry.modules for each in vars(module).get(ATTRIBUTE, ())]


def refuse_unknown_options(id: str, options: Mapping[str, object]) -> None:
    known = ScheduleOptions.__annotations__
    for name in options.keys() - known.keys():
        raise TypeError(f"The schedule {id!r}: unknown option {name!r}. {suggest(name, known)}")


def _is_at_run_time() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            return False
        if frame.f_globals.get("__name__", "").startswith(("django.core.handlers", "asgiref")):
            return True  # Without the middleware, there is no other sign of a request.
    return is_in_a_request() or activity.in_activity()
