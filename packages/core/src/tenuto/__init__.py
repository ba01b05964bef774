"""Temporal's durable workflows as a native part of Django, FastAPI and Flask."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenuto._exports import *  # noqa: F403
    from tenuto._exports import __all__ as __all__
else:
    from tenuto._base.lazy_names import lazy_names as _lazy_names
    from tenuto._homes import HOMES as _HOMES

    __all__, __getattr__, __dir__ = _lazy_names(globals(), _HOMES)
