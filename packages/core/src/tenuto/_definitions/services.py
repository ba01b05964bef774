"""Nexus service handlers, through which other teams call the app."""

from dataclasses import dataclass
from types import FunctionType
from typing import Any, Self

import nexusrpc

from tenuto._definitions.queues import queue_of


@dataclass(frozen=True)
class ServiceRecord:
    name: str
    cls: type
    instance: Any
    """The app's own, or None if the worker is to make one."""
    queue: str | None

    @classmethod
    def of(cls, handler: type, instance: object = None) -> Self | None:
        """The record of a handler of a service, or None for any other class."""
        methods = [value for base in handler.__mro__ for value in vars(base).values()]
        if not any(type(each) is FunctionType and nexusrpc.get_operation(each) for each in methods):
            return None
        service = nexusrpc.get_service_definition(handler)
        return cls(service.name, handler, instance, queue_of(handler)) if service else None

    @property
    def where(self) -> str:
        return f"{self.cls.__module__}.{self.cls.__qualname__}"
