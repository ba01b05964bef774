"""Temporal's durable workflows as a native part of Django, FastAPI and Flask."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenuto._exports import *  # noqa: F403
    from tenuto._exports import __all__ as __all__
else:
    # The names load on first use, so that the pytest plugin costs other tests nothing.

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            exports = _import_module("tenuto._exports")
            globals().update(
                {each: getattr(exports, each) for each in ["__all__", *exports.__all__]}
            )
        if name not in globals():
            raise AttributeError(f"module 'tenuto' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> object:
        return __getattr__("__all__")
