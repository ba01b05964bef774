"""dependency-injector can't see a marker in an annotation that is a string, though Tenuto can."""

import __future__

import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import FrameType


def mute_inject_warning(caller: FrameType) -> Callable[[], None]:
    """Python calls `activity(...)` before it applies the `@inject` below. Returns the undoing."""
    has_strings = caller.f_code.co_flags & __future__.annotations.compiler_flag
    if not (has_strings and "dependency_injector.wiring" in sys.modules):
        return lambda: None
    module = re.escape(caller.f_globals["__name__"]) + "$"
    warnings.filterwarnings("ignore", "@inject is not required here", module=module)
    added = warnings.filters[0]

    def unmute() -> None:
        with suppress(ValueError):
            warnings.filters.remove(added)  # type: ignore[attr-defined]

    return unmute
