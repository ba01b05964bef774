"""`@tenuto.activity`."""

import copy
import functools
import inspect
import re
import sys
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from datetime import timedelta
from types import TracebackType
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy

from tenuto._base.durations import Duration
from tenuto._base.errors import ConfigurationError, TenutoError, suggest
from tenuto._base.generics import Function
from tenuto._base.options import for_the_sdk
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.inject_warning import mute_inject_warning
from tenuto._definitions.signatures import Signature, signature_of
from tenuto._payloads.fit import why_unreadable
from tenuto._sdk.declarations import DeclaredActivity, declare_activity, declared_activity
from tenuto._sdk.workflows import fail_task

P = ParamSpec("P")
Rest = ParamSpec("Rest")
Called = TypeVar("Called")
Result = TypeVar("Result")

DECLARED_NAMES = "__tenuto_activities__"
AUTO_HEARTBEAT_TIMEOUT = timedelta(seconds=10)
_KINDS: dict[str, type] = {
    "task_queue": str,
    "summary": str,
    "activity_id": str,
    "cancellation_type": workflow.ActivityCancellationType,
}
_ABOUT_RETRIES = (
    "Every exception is retried. Name those that aren't with non_retryable=, and limit the "
    "attempts with retry_policy=RetryPolicy(maximum_attempts=3)."
)
_NOT_FOR_LOCAL = ("task_queue", "heartbeat_timeout", "priority")


class ActivityOptions(TypedDict, total=False):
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


@dataclass(frozen=True)
class Behaviour:
    """What the worker does around an attempt. The defaults are those of `@activity.defn`."""

    non_retryable: tuple[type[BaseException], ...] = ()
    auto_heartbeat: bool = False
    remote: bool = False
    transactional: bool = False
    using: str | None = None


class Activity(Generic[P, Called, Result]):
    """What `@tenuto.activity` makes of a function. Calling it runs the plain function.

    Its type parameters are the function's parameters, what a plain call returns, and its result.
    """

    __name__: str

    def __init__(
        self,
        function: Callable[P, Called],
        declared: DeclaredActivity,
        behaviour: Behaviour,
        options: Mapping[str, Any],
    ) -> None:
        functools.update_wrapper(self, function)
        parameters = signature_of(function).parameters
        self._function: Function = function
        self._name = declared.name or function.__name__
        self._is_method = next(iter(parameters), None) == "self"
        self._signature = Signature.of(function, is_method=self._is_method)
        self._behaviour = behaviour
        self._options = self._validated(options)
        for parameter in self._signature.sent.parameters.values():
            if parameter.kind >= parameter.KEYWORD_ONLY:
                raise ConfigurationError(
                    f"{self._signature}: Temporal passes arguments by position, so "
                    f"{parameter.name!r} can't be keyword-only."
                )
        declare_activity(self, declared, self._signature.returns)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Called:
        self._refuse_in_workflow()
        result: Called = self._function(*args, **kwargs)
        return result

    def execute(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run the activity, and return its result."""
        call = self._call(args, kwargs, without=("local_retry_threshold",))
        return workflow.execute_activity(self._name, **call)

    def start(self, *args: P.args, **kwargs: P.kwargs) -> workflow.ActivityHandle[Result]:
        """In a workflow: start the activity, and return the SDK's handle."""
        call = self._call(args, kwargs, without=("local_retry_threshold",))
        return workflow.start_activity(self._name, **call)

    def execute_local(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run it as a local activity, in the workflow's own worker."""
        if self._behaviour.remote:
            raise TypeError(f"{self._name} is remote, so it can't run as a local activity.")
        call = self._call(args, kwargs, without=_NOT_FOR_LOCAL)
        return workflow.execute_local_activity(self._name, **call)

    def with_options(self, **options: Unpack[ActivityOptions]) -> Self:
        """The same activity with other options."""
        changed = copy.copy(self)
        changed._options = self._validated(self._options | options)
        return changed

    def __get__(
        self: "Activity[Concatenate[Any, Rest], Called, Result]", instance: object, owner: type
    ) -> "Activity[Rest, Called, Result]":
        bound: Any = self
        if instance is not None and self._is_method:
            bound = copy.copy(self)
            bound._function = self._function.__get__(instance)
        return bound  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<activity {self._name}>"

    def _call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, without: tuple[str, ...]
    ) -> dict[str, Any]:
        positions = Arguments.of(self._signature.positions(args, kwargs))
        if not workflow.in_workflow():
            raise TenutoError(
                f"Only a workflow can execute {self._name}. To run the plain function, call it. "
                f"For a background job, use client.start_activity({self.__name__}, ...)."
            )
        if self._behaviour.remote and not self._options.get("task_queue"):
            raise ConfigurationError(f"{self._name} is remote, so it needs a task_queue.")
        # Once scheduled, wrong arguments would be retried for ever, and no fix could change them.
        is_new = not workflow.unsafe.is_replaying()
        if is_new and (error := positions.first_misfit(self._signature, why_unreadable)):
            caller = sys._getframe(2)
            place = TracebackType(None, caller, caller.f_lasti, caller.f_lineno)
            fail_task(error.with_traceback(place))
        options = {name: value for name, value in self._options.items() if name not in without}
        return {"args": positions, "result_type": self._signature.returns, **options}

    def _refuse_in_workflow(self) -> None:
        if workflow.in_workflow():
            raise TenutoError(
                f"Calling {self.__name__} would run its body inside the workflow, again on every "
                f"replay. Use `await {self.__name__}.execute(...)`."
            )

    def _validated(self, options: Mapping[str, Any]) -> dict[str, Any]:
        for name in options.keys() - ActivityOptions.__annotations__.keys():
            known = [*ActivityOptions.__annotations__, *Behaviour.__annotations__]
            advice = _ABOUT_RETRIES if re.search("retries|^retry|autoretry", name) else ""
            raise TypeError(
                f"{self._name}: unknown option {name!r}. {advice or suggest(name, known)}"
            )
        try:
            checked = for_the_sdk(options)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self._name}: {error}") from None
        for name, kind in _KINDS.items():
            if not isinstance(checked.get(name), kind | None):
                raise TypeError(f"{self._name}: {name} must be of the type {kind.__name__}.")
        if not (checked.get("start_to_close_timeout") or checked.get("schedule_to_close_timeout")):
            raise ConfigurationError(_needs_timeout(self._name))
        if self._behaviour.auto_heartbeat and not checked.get("heartbeat_timeout"):
            checked["heartbeat_timeout"] = AUTO_HEARTBEAT_TIMEOUT
        return checked


class _AsyncActivity(Activity[P, Any, Result]):
    # The SDK tells `def` from `async def` by looking at this method.
    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        self._refuse_in_workflow()
        return await self._function(*args, **kwargs)


class _Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, Result]], /
    ) -> Activity[P, Coroutine[object, object, Result], Result]: ...
    @overload
    def __call__(self, function: Callable[P, Result], /) -> Activity[P, Result, Result]: ...


def activity(
    *misused: Any,
    name: str | None = None,
    non_retryable: type[BaseException] | tuple[type[BaseException], ...] = (),
    auto_heartbeat: bool = False,
    no_thread_cancel_exception: bool = True,
    remote: bool = False,
    transactional: bool = False,
    using: str | None = None,
    **options: Unpack[ActivityOptions],
) -> _Decorator:
    """Declare an activity, with the SDK's options as its defaults.

    It needs `start_to_close_timeout` or `schedule_to_close_timeout`. Every duration is seconds or
    a timedelta.

    Args:
        name: What histories call it, if not the function's name.
        non_retryable: Exception classes that end the retries, with their subclasses.
        auto_heartbeat: Heartbeat for it, so that a dead worker is noticed within seconds.
        no_thread_cancel_exception: Never interrupt a `def` activity between two lines.
        remote: It is a typed stub for another service's activity, and needs a `task_queue`.
        transactional: Commit its writes together with its result, so that they happen once.
        using: The Django database of that transaction.
    """
    if misused:
        raise ConfigurationError(_needs_timeout(getattr(misused[0], "__name__", "An activity")))
    errors = tuple(non_retryable) if isinstance(non_retryable, tuple | list) else (non_retryable,)
    for error in errors:
        if not (isinstance(error, type) and issubclass(error, BaseException)):
            raise TypeError(f"non_retryable takes exception classes, not {error!r}")
    if using and not transactional:
        raise TypeError("using= picks the database of a transactional=True activity.")
    behaviour = Behaviour(errors, auto_heartbeat, remote, transactional, using)

    module = sys._getframe(1).f_globals
    unmute = mute_inject_warning(sys._getframe(1))

    def decorate(function: Function) -> Any:
        unmute()
        if declared_activity(function):
            raise ConfigurationError(
                f"{function.__name__} has two activity decorators. Keep @tenuto.activity alone."
            )
        qualified_name = getattr(function, "__qualname__", "")
        if qualified_name.partition(".")[0] not in module:
            # Not yet bound, so this is `@` and no call. `check` looks at what it gets bound to.
            module.setdefault(DECLARED_NAMES, set()).add(qualified_name)
        is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        declared = DeclaredActivity(name or function.__name__, is_async, no_thread_cancel_exception)
        return (_AsyncActivity if is_async else Activity)(function, declared, behaviour, options)

    return decorate


def _needs_timeout(name: str) -> str:
    return (
        f"{name} needs start_to_close_timeout or schedule_to_close_timeout, "
        "as in @tenuto.activity(start_to_close_timeout=30)."
    )
