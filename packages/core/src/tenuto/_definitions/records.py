"""Workflows and activities in one shape, whichever decorator declared them."""

import dataclasses
import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from tenuto._base.generics import Function, Options
from tenuto._definitions.activities import BaseActivity, function_of, spec_of
from tenuto._definitions.binding import Binding, bind
from tenuto._definitions.headers import Parameters
from tenuto._definitions.queues import queue_of
from tenuto._definitions.signatures import Signature, signature_of
from tenuto._definitions.specs import Behaviour
from tenuto._sdk.declarations import DeclaredActivity, declared_activity, declared_workflow

HandlerKind: TypeAlias = Literal["signal", "query", "update"]


@dataclass(frozen=True)
class Handler:
    name: str | None
    """The handler's name, or None for a dynamic one."""
    method_name: str
    signature: Signature


@dataclass(frozen=True)
class WorkflowRecord:
    name: str | None
    """The workflow's name, or None for the dynamic one."""
    cls: type
    queue: str | None
    signature: Signature
    handlers: Mapping[str, Mapping[str | None, Handler]]

    @property
    def where(self) -> str:
        return f"{self.cls.__module__}.{self.cls.__qualname__}"


@functools.cache
def handler_signature(method: Function) -> Signature:
    return Signature.of(method, is_method=True)


@functools.cache
def workflow_record(target: Function) -> WorkflowRecord | None:
    """The record of a workflow class, given the class or its run method."""
    declared = declared_workflow(target)
    if declared is None:
        return None
    handlers = {
        kind: {
            name: Handler(name, method.__name__, handler_signature(method))
            for name, method in methods.items()
        }
        for kind, methods in declared.handlers.items()
    }
    signature = handler_signature(declared.run)
    return WorkflowRecord(declared.name, declared.cls, queue_of(declared.cls), signature, handlers)


@dataclass(frozen=True)
class ActivityRecord:
    declared: DeclaredActivity
    function: Function
    """The function as written. With an `owner`, it takes an instance first."""
    owner: Any
    """The class of a method, or the instance to call it on, or None."""
    queue: str | None
    signature: Signature
    behaviour: Behaviour = field(default_factory=Behaviour)
    options: Options = field(default_factory=dict)
    declaration: BaseActivity[..., Any, Any] | None = None
    """What `@tenuto.activity` made of the function, or None under the SDK's decorator."""

    @classmethod
    def of(cls, target: Any, owner: Any = None) -> Self | None:
        declared = declared_activity(target)
        if declared is None:
            return None
        queue = queue_of(target) or queue_of(owner)
        if isinstance(target, BaseActivity):
            spec = spec_of(target)
            owner, options = owner if spec.is_method else None, spec.options({})
            function = function_of(target)
            return cls(
                declared, function, owner, queue, spec.signature, spec.behaviour, options, target
            )
        if not inspect.isroutine(target):
            # `@activity.defn` on a class whose instances are called.
            target, owner = (target if isinstance(target, type) else type(target)).__call__, target
        is_method = owner is not None or next(iter(signature_of(target).parameters), "") == "self"
        return cls(declared, target, owner, queue, Signature.of(target, is_method=is_method))

    def with_defaults(self, defaults: Options) -> Self:
        own = self.declaration
        return dataclasses.replace(self, options=spec_of(own).options(defaults)) if own else self

    def binding(self, sent: Parameters, count: int) -> Binding:
        return bind(self.signature, sent, count)

    @property
    def name(self) -> str | None:
        """The activity's name, or None for the dynamic one."""
        return self.declared.name

    @property
    def present_name(self) -> str | None:
        """The name that the code has now. It differs from `name` in the record of an alias."""
        return spec_of(self.declaration).name if self.declaration else self.name

    @property
    def is_an_alias(self) -> bool:
        return self.name != self.present_name

    def under_each_name(self) -> list[Self]:
        names = dict.fromkeys([self.name, *self.behaviour.aliases])
        return [dataclasses.replace(self, declared=self.declared._replace(name=n)) for n in names]

    @property
    def where(self) -> str:
        return f"{self.function.__module__}.{self.function.__qualname__}"

    @functools.cached_property
    def constructor(self) -> Signature | None:
        """The signature of `owner.__init__`, if the worker has to call one."""
        if isinstance(self.owner, type) and inspect.isfunction(init := self.owner.__init__):  # type: ignore[misc]
            return Signature.of(init, is_method=True)
        return None
