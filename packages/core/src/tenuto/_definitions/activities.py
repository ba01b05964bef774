"""What `@tenuto.activity` declares, and the calls that a workflow makes of it."""

import copy
import dataclasses
import functools
import sys
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Generic, Self, TypeVar, Unpack

from temporalio import workflow

from tenuto._base.errors import TenutoError
from tenuto._base.generics import Function, Options, P
from tenuto._definitions import options as opt
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.headers import sending
from tenuto._definitions.signatures import Signature, signature_of
from tenuto._definitions.specs import ActivitySpec, Behaviour
from tenuto._payloads.fit import why_unreadable
from tenuto._sdk.declarations import DeclaredActivity, declare_activity
from tenuto._sdk.workflows import fail_task

Called = TypeVar("Called")
Result = TypeVar("Result")
SomeActivity = TypeVar("SomeActivity", bound="BaseActivity[..., Any, Any]")

DECLARED_NAMES = "__tenuto_activities__"
is_a_plain_call: ContextVar[bool] = ContextVar("tenuto_plain_call", default=False)
_ONLY_DECLARED = {*Behaviour.__annotations__, "non_retryable"}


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
        is_method = next(iter(signature_of(function).parameters), None) == "self"
        signature = Signature.of(function, is_method=is_method)
        signature.require_positions()
        name = declared.name or function.__name__
        self.__tenuto_spec__ = ActivitySpec(
            name, function, is_method, signature, behaviour, options
        )
        declare_activity(self, declared, spec_of(self).signature.returns)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Called:
        with self._plain_call():
            result: Called = function_of(self)(*args, **kwargs)
        return result

    def execute(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run the activity, and return its result."""
        return self._run(
            workflow.start_activity,
            self._checked(args, kwargs),
            spec_of(self).options_in_a_workflow(),
        )

    def start(self, *args: P.args, **kwargs: P.kwargs) -> workflow.ActivityHandle[Result]:
        """In a workflow: start the activity, and return the SDK's handle."""
        arguments, options = self._checked(args, kwargs), spec_of(self).options_in_a_workflow()
        if spec_of(self).option("semaphore"):
            raise TypeError(
                f"{spec_of(self).name} has a semaphore, which only `execute` can wait for."
            )
        return self._start(workflow.start_activity, arguments, options)

    def execute_local(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run it as a local activity, in the workflow's own worker."""
        if spec_of(self).behaviour.remote:
            raise TypeError(f"{spec_of(self).name} is remote, so it can't run as a local activity.")
        arguments = self._checked(args, kwargs)
        return self._run(
            workflow.start_local_activity,
            arguments,
            spec_of(self).options_in_a_workflow(is_local=True),
        )

    def with_options(self, **options: Unpack[opt.CallOptions]) -> Self:
        """The same activity with other options."""
        for name in options.keys() & _ONLY_DECLARED:
            raise TypeError(
                f"{spec_of(self).name}: {name} holds for every call, so declare it there."
            )
        checked = opt.validated(options, opt.CallOptions.__annotations__, spec_of(self).name)
        overrides, given = opt.layered(spec_of(self).overrides, checked), spec_of(self).given
        return with_spec(self, overrides=overrides, given={**given, **options})

    def __repr__(self) -> str:
        return f"<activity {spec_of(self).name}>"

    def _start(
        self, start: Function, args: Arguments, options: Options
    ) -> workflow.ActivityHandle[Result]:
        with sending(spec_of(self).rules(args).as_headers()):
            handle: workflow.ActivityHandle[Result] = start(
                spec_of(self).name,
                args=args,
                result_type=spec_of(self).signature.returns,
                **options,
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

        return hold(semaphore) if (semaphore := spec_of(self).option("semaphore")) else call()

    def _checked(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Arguments:
        positions = Arguments.of_call(spec_of(self).signature, args, kwargs)
        if not workflow.in_workflow():
            raise TenutoError(
                f"Only a workflow can execute {self.__name__}. To run the plain function, call it. "
                f"For a background job, use {self.__name__}.enqueue(...)."
            )
        # Once scheduled, wrong arguments would be retried for ever, and no fix could change them.
        is_new = not workflow.unsafe.is_replaying()
        if is_new and (error := positions.first_misfit(spec_of(self).signature, why_unreadable)):
            caller = sys._getframe(2)
            place = TracebackType(None, caller, caller.f_lasti, caller.f_lineno)
            fail_task(error.with_traceback(place))
        return positions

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


def spec_of(activity: BaseActivity[..., Any, Any]) -> ActivitySpec:
    """An activity's spec, which is kept out of the names that users see."""
    return activity.__tenuto_spec__


def with_spec(activity: SomeActivity, **changes: Any) -> SomeActivity:
    changed = copy.copy(activity)
    changed.__tenuto_spec__ = dataclasses.replace(spec_of(activity), **changes)
    return changed


def function_of(activity: BaseActivity[..., Any, Any]) -> Function:
    """The function that a plain call runs. A method is bound to its instance."""
    spec = spec_of(activity)
    return spec.function if spec.instance is None else spec.function.__get__(spec.instance)
