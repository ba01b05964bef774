"""What `@tenuto.activity` declares, and the calls that a workflow makes of it."""

import copy
import functools
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Generic, Self, TypeVar, Unpack

from temporalio import workflow

from tenuto._base.errors import ConfigurationError, TenutoError
from tenuto._base.generics import Function, Options, P
from tenuto._definitions import options as opt
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.binding import parameters_of
from tenuto._definitions.headers import CallRules, sending
from tenuto._definitions.signatures import Signature, signature_of
from tenuto._payloads.fit import why_unreadable
from tenuto._sdk.declarations import DeclaredActivity, declare_activity
from tenuto._sdk.workflows import fail_task, notes_of_this_run

Called = TypeVar("Called")
Result = TypeVar("Result")

DECLARED_NAMES = "__tenuto_activities__"
DEFAULTS = "activity_defaults"
"""Where a run keeps the setting."""
is_a_plain_call: ContextVar[bool] = ContextVar("tenuto_plain_call", default=False)
_NOT_FOR_LOCAL = ("task_queue", "heartbeat_timeout", "priority")
_ONLY_DECLARED = {"rate_limit", "rate_limit_per_key", "process", "transactional", "non_retryable"}


@dataclass(frozen=True)
class Behaviour:
    """What only a declaration can say. The defaults are those of `@activity.defn`."""

    remote: bool = False
    transactional: bool = False
    using: str | None = None
    other_databases: tuple[str, ...] = ()
    process: bool = False
    rate_limit: float | None = None
    """Attempts a second."""
    rate_limit_per_key: float | None = None

    @property
    def has_rate(self) -> bool:
        return bool(self.rate_limit or self.rate_limit_per_key)


class BaseActivity(Generic[P, Called, Result]):
    __name__: str

    def __init__(
        self,
        function: Callable[P, Called],
        declared: DeclaredActivity,
        behaviour: Behaviour,
        options: Options,
    ) -> None:
        functools.update_wrapper(self, function)
        self._function: Function = function
        self._plain: Function = function
        """Never bound to an instance."""
        self._name = declared.name or function.__name__
        self._is_method = next(iter(signature_of(function).parameters), None) == "self"
        self._signature = Signature.of(function, is_method=self._is_method)
        self._signature.require_positions()
        self._behaviour = behaviour
        self._declared = options
        self._overrides: Options = {}
        declare_activity(self, declared, self._signature.returns)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Called:
        with self._plain_call():
            result: Called = self._function(*args, **kwargs)
        return result

    def execute(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run the activity, and return its result."""
        return self._run(workflow.start_activity, self._checked(args, kwargs), self._call_options())

    def start(self, *args: P.args, **kwargs: P.kwargs) -> workflow.ActivityHandle[Result]:
        """In a workflow: start the activity, and return the SDK's handle."""
        arguments, options = self._checked(args, kwargs), self._call_options()
        if self._option("semaphore"):
            raise TypeError(f"{self._name} has a semaphore, which only `execute` can wait for.")
        return self._start(workflow.start_activity, arguments, options)

    def execute_local(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run it as a local activity, in the workflow's own worker."""
        if self._behaviour.remote:
            raise TypeError(f"{self._name} is remote, so it can't run as a local activity.")
        arguments = self._checked(args, kwargs)
        return self._run(
            workflow.start_local_activity, arguments, self._call_options(_NOT_FOR_LOCAL)
        )

    def with_options(self, **options: Unpack[opt.CallOptions]) -> Self:
        """The same activity with other options."""
        for name in options.keys() & _ONLY_DECLARED:
            raise TypeError(f"{self._name}: {name} holds for every call, so declare it there.")
        checked = opt.validated(options, opt.CallOptions.__annotations__, self._name)
        changed = copy.copy(self)
        changed._overrides = opt.layered(self._overrides, checked)
        return changed

    def __repr__(self) -> str:
        return f"<activity {self._name}>"

    def _option(self, name: str) -> Any:
        return self._overrides.get(name, self._declared.get(name))

    def _options(self, defaults: Options) -> Options:
        options = opt.layered(defaults, self._declared, self._overrides)
        if self._behaviour.process and not options.get("heartbeat_timeout"):
            options["auto_heartbeat"] = True  # Or no cancellation would reach it.
        return options

    def _rules(self, skipped: Sequence[int] = ()) -> CallRules:
        parameters = parameters_of(self._signature, skipped)
        if "retry_on" not in self._overrides:
            return CallRules(parameters=parameters)
        errors = self._overrides["retry_on"]
        names = map(opt.class_name, (BaseException,) if errors is None else errors)
        return CallRules(list(names), parameters)

    def _start(
        self, start: Function, args: Arguments, options: Options
    ) -> workflow.ActivityHandle[Result]:
        with sending(self._rules(args.skipped).as_headers()):
            handle: workflow.ActivityHandle[Result] = start(
                self._name, args=args, result_type=self._signature.returns, **options
            )
        return handle

    def _run(
        self, start: Function, args: Arguments, options: Options
    ) -> Coroutine[Any, Any, Result]:
        async def run() -> Result:
            return await self._start(start, args, options)

        return self._holding(run)

    def _holding(self, call: Callable[[], Coroutine[Any, Any, Any]]) -> Coroutine[Any, Any, Any]:
        async def hold(semaphore: opt.Limit) -> object:
            async with semaphore:
                return await call()

        return hold(semaphore) if (semaphore := self._option("semaphore")) else call()

    def _checked(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Arguments:
        positions = Arguments.of_call(self._signature, args, kwargs)
        if not workflow.in_workflow():
            raise TenutoError(
                f"Only a workflow can execute {self._name}. To run the plain function, call it. "
                f"For a background job, use {self.__name__}.enqueue(...)."
            )
        # Once scheduled, wrong arguments would be retried for ever, and no fix could change them.
        is_new = not workflow.unsafe.is_replaying()
        if is_new and (error := positions.first_misfit(self._signature, why_unreadable)):
            caller = sys._getframe(2)
            place = TracebackType(None, caller, caller.f_lasti, caller.f_lineno)
            fail_task(error.with_traceback(place))
        return positions

    def _call_options(self, without: tuple[str, ...] = ("local_retry_threshold",)) -> Options:
        options = self._options(notes_of_this_run().get(DEFAULTS, {}))
        if self._behaviour.remote and not options.get("task_queue"):
            raise ConfigurationError(f"{self._name} is remote, so it needs a task_queue.")
        if not opt.has_timeout(options):
            raise ConfigurationError(opt.needs_timeout(self._name))
        for name in opt.EnqueueOptions.__annotations__:
            if options.get(name) is not None:
                raise TypeError(f"{self._name}: {name} is for `enqueue`, and not for a workflow.")
        return {k: v for k, v in opt.sdk_options(options).items() if k not in without}

    @contextmanager
    def _plain_call(self) -> Iterator[None]:
        if workflow.in_workflow():
            raise TenutoError(
                f"Calling {self.__name__} would run its body inside the workflow, again on every "
                f"replay. Use `await {self.__name__}.execute(...)`."
            )
        token = is_a_plain_call.set(True)
        try:
            yield
        finally:
            is_a_plain_call.reset(token)
