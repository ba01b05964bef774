"""A workflow's handlers as methods."""

from typing import Any

from tenuto._base.errors import UnknownNameError, suggest
from tenuto._base.generics import Function
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.records import WorkflowRecord

_HANDLE_METHODS = {"signal": "signal", "query": "query", "update": "execute_update"}


class _UnknownHandlerError(UnknownNameError, AttributeError):
    """An unknown name that is an AttributeError too, which `hasattr` and templates expect."""


class Proxy:
    """Works over either kind of handle. It has no names of its own, to leave all to handlers."""

    def __init__(self, workflow: WorkflowRecord, handle: Any) -> None:
        self.__workflow = workflow
        self.__handle = handle
        self.__handlers = {
            handler.method_name: (kind, handler)
            for kind, handlers in workflow.handlers.items()
            for handler in handlers.values()
            if handler.name
        }

    def __getattr__(self, name: str) -> Function:
        if name.startswith("_Proxy__"):  # Not made by __init__, as in a copy.
            raise AttributeError(name)
        if name not in self.__handlers:
            raise _UnknownHandlerError(
                f"{self.__workflow.name} has no signal, query or update {name!r}. "
                + suggest(name, self.__handlers)
            )
        kind, handler = self.__handlers[name]
        send = getattr(self.__handle, _HANDLE_METHODS[kind])
        return lambda *args, **kwargs: send(
            handler.name, args=Arguments.of_call(handler.signature, args, kwargs)
        )

    def __dir__(self) -> list[str]:
        return list(self.__handlers)

    def __repr__(self) -> str:
        return f"<proxy of {self.__workflow.name} {self.__handle.id!r}>"
