"""`@tenuto.activity`, with the calls that need an app.

Those import what they need when they are made, so that declaring an activity loads little.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Coroutine, Iterable
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    NoReturn,
    ParamSpec,
    Protocol,
    TypeVar,
    Unpack,
    overload,
)

from temporalio import workflow

from tenuto._base.durations import Duration, per_second
from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import (
    A,
    B,
    Function,
    P,
)
from tenuto._definitions import options as opt
from tenuto._definitions.activities import (
    DECLARED_NAMES,
    BaseActivity,
    function_of,
    spec_of,
    with_spec,
)
from tenuto._definitions.batching import BaseBatched, Batching
from tenuto._definitions.inject_warning import mute_inject_warning
from tenuto._definitions.specs import Behaviour
from tenuto._sdk.declarations import DeclaredActivity, declared_activity

if TYPE_CHECKING:
    from tenuto._api.async_handles import AsyncWorkflowHandle
    from tenuto._api.handles import WorkflowHandle
    from tenuto._features.maps.items import MapOptions, Takes

Rest = ParamSpec("Rest")
Called = TypeVar("Called")
Result = TypeVar("Result")


class Activity(BaseActivity[P, Called, Result]):
    """What `@tenuto.activity` makes of a function. Calling it runs the plain function.

    Its type parameters are the function's parameters, what a plain call returns, and its result.
    """

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> WorkflowHandle[Any, Result]:
        """Run it in the background as a job, and return the job's handle.

        After uncommitted writes, inside Django's `atomic` and in a transactional activity, the job
        is sent with the commit.
        """
        from tenuto._api.enqueueing import sender_for

        return sender_for(self).enqueue(self, *args, **kwargs)

    async def aenqueue(
        self, /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncWorkflowHandle[Any, Result]:
        """`enqueue` for a coroutine."""
        from tenuto._api.enqueueing import asender_for

        return await (await asender_for(self)).enqueue(self, *args, **kwargs)

    def batched(self, size: int = 500, wait: Duration = 0.25) -> Batched[P]:
        """For small jobs in great numbers: gather them in the outbox, and send many as one.

        A batch goes once it has `size` jobs, or `wait` seconds after its first.
        """
        return Batched(self, Batching.checked(spec_of(self).name, size, wait))

    # overloads for many items: WorkflowHandle[Any, list[{}]]
    # fmt: off
    @overload
    def enqueue_many(
        self: "Takes[[A], Result]", items: Iterable[A], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> WorkflowHandle[Any, list[Result]]: ...
    @overload
    def enqueue_many(
        self: "Takes[[A], Result]", items: Iterable[A], /, *, return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> WorkflowHandle[Any, list[Result | Exception]]: ...
    @overload
    def enqueue_many(
        self: "Takes[[A, B], Result]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> WorkflowHandle[Any, list[Result]]: ...
    @overload
    def enqueue_many(
        self: "Takes[[A, B], Result]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> WorkflowHandle[Any, list[Result | Exception]]: ...
    @overload
    def enqueue_many(
        self, a: Iterable[object], b: Iterable[object], c: Iterable[object], /,
        *more: Iterable[object], return_exceptions: Literal[False] = ...,
        **options: Unpack[MapOptions]
    ) -> WorkflowHandle[Any, list[Result]]: ...
    @overload
    def enqueue_many(
        self, a: Iterable[object], b: Iterable[object], c: Iterable[object], /,
        *more: Iterable[object], return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> WorkflowHandle[Any, list[Result | Exception]]: ...
    # fmt: on
    def enqueue_many(self: Any, /, *iterables: Iterable[object], **options: Any) -> Any:
        """Enqueue one job that runs `map` with these items and options."""
        from tenuto._api.enqueueing import enqueue_many

        return enqueue_many(self, iterables, options)

    # overloads for many items: AsyncWorkflowHandle[Any, list[{}]]
    # fmt: off
    @overload
    async def aenqueue_many(
        self: "Takes[[A], Result]", items: Iterable[A], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> AsyncWorkflowHandle[Any, list[Result]]: ...
    @overload
    async def aenqueue_many(
        self: "Takes[[A], Result]", items: Iterable[A], /, *, return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> AsyncWorkflowHandle[Any, list[Result | Exception]]: ...
    @overload
    async def aenqueue_many(
        self: "Takes[[A, B], Result]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> AsyncWorkflowHandle[Any, list[Result]]: ...
    @overload
    async def aenqueue_many(
        self: "Takes[[A, B], Result]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> AsyncWorkflowHandle[Any, list[Result | Exception]]: ...
    @overload
    async def aenqueue_many(
        self, a: Iterable[object], b: Iterable[object], c: Iterable[object], /,
        *more: Iterable[object], return_exceptions: Literal[False] = ...,
        **options: Unpack[MapOptions]
    ) -> AsyncWorkflowHandle[Any, list[Result]]: ...
    @overload
    async def aenqueue_many(
        self, a: Iterable[object], b: Iterable[object], c: Iterable[object], /,
        *more: Iterable[object], return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> AsyncWorkflowHandle[Any, list[Result | Exception]]: ...
    # fmt: on
    async def aenqueue_many(self: Any, /, *iterables: Iterable[object], **options: Any) -> Any:
        """`enqueue_many` for a coroutine."""
        from tenuto._api.enqueueing import aenqueue_many

        return await aenqueue_many(self, iterables, options)

    # overloads for many items: list[{}]
    # fmt: off
    @overload
    async def map(
        self: "Takes[[A], Result]", items: Iterable[A], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> list[Result]: ...
    @overload
    async def map(
        self: "Takes[[A], Result]", items: Iterable[A], /, *, return_exceptions: bool,
        **options: Unpack[MapOptions]
    ) -> list[Result | Exception]: ...
    @overload
    async def map(
        self: "Takes[[A, B], Result]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: Literal[False] = ..., **options: Unpack[MapOptions]
    ) -> list[Result]: ...
    @overload
    async def map(
        self: "Takes[[A, B], Result]", first: Iterable[A], second: Iterable[B], /, *,
        return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> list[Result | Exception]: ...
    @overload
    async def map(
        self, a: Iterable[object], b: Iterable[object], c: Iterable[object], /,
        *more: Iterable[object], return_exceptions: Literal[False] = ...,
        **options: Unpack[MapOptions]
    ) -> list[Result]: ...
    @overload
    async def map(
        self, a: Iterable[object], b: Iterable[object], c: Iterable[object], /,
        *more: Iterable[object], return_exceptions: bool, **options: Unpack[MapOptions]
    ) -> list[Result | Exception]: ...
    # fmt: on
    async def map(self: Any, /, *iterables: Iterable[object], **options: Any) -> Any:
        """In a workflow: run it for any number of items, and return their results in order.

        Pass a list for each parameter. `concurrency` tasks run at once, 20 unless given, and each
        task runs `batch_size` items. The first item that fails for good ends the rest, unless
        `return_exceptions` puts its error among the results.
        """
        with workflow.unsafe.imports_passed_through():
            from tenuto._definitions.workflow_calls import WorkflowCalls
            from tenuto._features.maps.workflow import run_map

        return await WorkflowCalls(spec_of(self)).holding(lambda: run_map(self, iterables, options))

    if not TYPE_CHECKING:  # Or mypy would accept every name.

        def __getattr__(self, name: str) -> NoReturn:
            is_celerys = name in ("delay", "apply_async", "delay_on_commit")
            advice = f" Use {self.__name__}.enqueue(...)." if is_celerys else ""
            raise AttributeError(f"An activity has no attribute {name!r}.{advice}")

    def __get__(
        self: Activity[Concatenate[Any, Rest], Called, Result], instance: object, owner: type
    ) -> Activity[Rest, Called, Result]:
        bound: Any = self
        if instance is not None and spec_of(self).is_method:
            bound = with_spec(self, instance=instance)
        return bound  # type: ignore[no-any-return]


class Batched(BaseBatched[P]):
    """An activity whose jobs are sent in batches. They have no handles, and keep no results."""

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Save a job in the outbox. It joins the open transaction, as any job does."""
        from tenuto._api.enqueueing import sender_for

        sender_for(self.__wrapped__).enqueue(self, *args, **kwargs)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """`enqueue` for a coroutine."""
        from tenuto._api.enqueueing import asender_for

        await (await asender_for(self.__wrapped__)).enqueue(self, *args, **kwargs)


class _AsyncActivity(Activity[P, Any, Result]):
    # The SDK tells `def` from `async def` by looking at this method.
    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        with self._plain_call():
            return await function_of(self)(*args, **kwargs)


class _Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, Result]], /
    ) -> Activity[P, Coroutine[object, object, Result], Result]: ...
    @overload
    def __call__(self, function: Callable[P, Result], /) -> Activity[P, Result, Result]: ...


@overload
def activity(
    function: Callable[P, Coroutine[Any, Any, Result]], /
) -> Activity[P, Coroutine[object, object, Result], Result]: ...
@overload
def activity(function: Callable[P, Result], /) -> Activity[P, Result, Result]: ...
@overload
def activity(
    *,
    name: str | None = ...,
    non_retryable: opt.Errors = ...,
    auto_heartbeat: bool = ...,
    no_thread_cancel_exception: bool = ...,
    remote: bool = ...,
    transactional: bool = ...,
    using: str | None = ...,
    other_databases: str | Iterable[str] = ...,
    process: bool = ...,
    rate_limit: str | float | None = ...,
    rate_limit_per_key: str | float | None = ...,
    aliases: str | Iterable[str] = ...,
    **options: Unpack[opt.DeclaredOptions],
) -> _Decorator: ...
def activity(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    no_thread_cancel_exception: bool = True,
    **options: Any,
) -> Any:
    """Declare an activity, with the SDK's options as its defaults.

    It needs `start_to_close_timeout` or `schedule_to_close_timeout`, here or in the setting
    `activity_defaults`. Every duration is seconds, a timedelta, or text such as "5m".

    Args:
        name: What histories call it, if not the function's name.
        aliases: Its earlier names, so that what waits under them still runs.
        max_attempts: The most attempts of one call. Without it there is no limit.
        retry_on: Exception classes that are retried. Any other then ends the retries.
        non_retryable: Exception classes that end the retries, with their subclasses.
        auto_heartbeat: Heartbeat for it, so that a dead worker is noticed within seconds.
        no_thread_cancel_exception: Never interrupt a `def` activity between two lines.
        remote: It is a typed stub for another service's activity, and needs a `task_queue`.
        transactional: Commit its writes together with its result, so that they happen once.
        using: The Django database of that transaction.
        other_databases: Databases that it may also write to, although those writes can repeat.
        process: Run each attempt in a child process, which a timeout or a cancellation kills.
        rate_limit: The most attempts over all workers, such as "10/s", "100/min" or "5/day".
        rate_limit_per_key: The same, for each fairness key.
        semaphore: A `Semaphore` that each call holds while it runs.
        expires: For its jobs: how long after the `enqueue` an attempt may still begin.
        on_failure: For its jobs: an activity that gets the `Job` when one has failed for good.
    """
    if not (function is None or callable(function)):
        raise TypeError("@tenuto.activity takes its options by name.")
    module, unmute = sys._getframe(1).f_globals, mute_inject_warning(sys._getframe(1))

    def decorate(function: Function) -> Activity[..., Any, Any]:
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
        behaviour, rest = _split(str(declared.name), options)
        return (_AsyncActivity if is_async else Activity)(function, declared, behaviour, rest)

    return decorate(function) if function else decorate


def _split(name: str, options: dict[str, Any]) -> tuple[Behaviour, dict[str, Any]]:
    own = Behaviour.__annotations__
    for option in options.keys() & opt.EnqueueOptions.__annotations__.keys():
        raise TypeError(f"{name}: {option} is for one job, so pass it to with_options().")
    known = {*opt.DeclaredOptions.__annotations__, *own, "non_retryable", "auto_heartbeat"}
    checked = opt.validated(options, known, name)
    for option in ("rate_limit", "rate_limit_per_key"):
        if checked.get(option) is not None:
            checked[option] = per_second(checked[option], f"{name}: {option}")
    for option in ("other_databases", "aliases"):
        names = checked.get(option) or ()
        checked[option] = (names,) if isinstance(names, str) else tuple(names)
        if not all(isinstance(each, str) and each for each in checked[option]):
            raise TypeError(f"{name}: {option} takes names, as text.")
    behaviour = Behaviour(**{option: checked.pop(option) for option in own if option in checked})
    if (behaviour.using or behaviour.other_databases) and not behaviour.transactional:
        raise TypeError("using= and other_databases= are for a transactional=True activity.")
    if behaviour.remote and (behaviour.has_rate or behaviour.process):
        raise TypeError(f"{name} is remote, so its own service sets its rate and its processes.")
    return behaviour, checked
