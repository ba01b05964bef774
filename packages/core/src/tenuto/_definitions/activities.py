"""What `@tenuto.activity` declares."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, Unpack

from temporalio import workflow

from tenuto._base.errors import TenutoError
from tenuto._base.generics import Function, Options, P
from tenuto._definitions import options as opt
from tenuto._definitions.signatures import Signature, signature_of
from tenuto._definitions.specs import ActivitySpec, Behaviour
from tenuto._sdk.declarations import DeclaredActivity, declare_activity

if TYPE_CHECKING:
    from tenuto._definitions.workflow_calls import WorkflowCalls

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
        return _workflow_calls()(spec_of(self)).execute(args, kwargs, is_local=False)

    def start(self, *args: P.args, **kwargs: P.kwargs) -> workflow.ActivityHandle[Result]:
        """In a workflow: start the activity, and return the SDK's handle."""
        return _workflow_calls()(spec_of(self)).start(args, kwargs)

    def execute_local(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, Result]:
        """In a workflow: run it as a local activity, in the workflow's own worker."""
        return _workflow_calls()(spec_of(self)).execute(args, kwargs, is_local=True)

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


@functools.cache
def _workflow_calls() -> "type[WorkflowCalls]":
    """Imported this late, since it needs Pydantic and a declaration doesn't."""
    with workflow.unsafe.imports_passed_through():
        from tenuto._definitions.workflow_calls import WorkflowCalls

    return WorkflowCalls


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
