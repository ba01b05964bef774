"""Watching calls to chosen functions, C functions included, at little cost to other calls."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

_FREE_TOOL_IDS = (4, 3)  # The others are meant for debuggers, coverage and profilers.


class CallWatcher:
    """Calls `notice` with each watched function, its receiver and the caller's frame."""

    def __init__(
        self, is_watched: Callable[[Any], bool], notice: Callable[[Any, Any, FrameType], None]
    ) -> None:
        self._is_watched = is_watched
        self._notice = notice
        self._is_monitoring: bool | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch calls in this block. With `sys.monitoring`, watching is global and permanent."""
        if self._is_monitoring is None:
            self._is_monitoring = self._monitor()
        if self._is_monitoring or sys.getprofile():
            yield
            return
        sys.setprofile(self._on_profile_event)
        try:
            yield
        finally:
            sys.setprofile(None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop watching in this block, since before Python 3.12 each call costs time."""
        if sys.getprofile() != self._on_profile_event:
            yield
            return
        sys.setprofile(None)
        try:
            yield
        finally:
            sys.setprofile(self._on_profile_event)

    def _monitor(self) -> bool:
        """Watch through `sys.monitoring` if it exists, which looks at other calls only once."""
        monitoring: Any = getattr(sys, "monitoring", None)
        free = [each for each in _FREE_TOOL_IDS if monitoring and not monitoring.get_tool(each)]
        if not free:
            return False

        def on_call(code: CodeType, offset: int, function: Any, first: object) -> object:
            if not self._is_watched(function):
                return monitoring.DISABLE
            self._notice(function, getattr(function, "__self__", first), sys._getframe(1))
            return None

        monitoring.use_tool_id(free[0], "tenuto")
        monitoring.register_callback(free[0], monitoring.events.CALL, on_call)
        monitoring.set_events(free[0], monitoring.events.CALL)
        return True

    def _on_profile_event(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and self._is_watched(function):
            self._notice(function, function.__self__, frame)
