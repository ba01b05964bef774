"""Whether this process is running tests."""

import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType

_RUNNERS = {"_pytest.main", "unittest.main", "unittest.loader", "unittest.suite"}


def is_running_tests() -> bool:
    # A test's subprocess inherits these variables, and is not itself a test.
    marks = {"PYTEST_VERSION", "PYTEST_CURRENT_TEST"}
    if "_pytest.config" in sys.modules and any(each in os.environ for each in marks):
        return True
    if "unittest" not in sys.modules:
        return False
    for frame in _innermost_frames():  # Not `main_frames`: each call of a client comes here.
        while frame:
            if frame.f_globals.get("__name__") in _RUNNERS:
                return True
            frame = frame.f_back
    return False


def main_frames() -> Iterator[FrameType]:
    """Yield the main thread's frames, which are the only sign that unittest is running."""
    for frame in _innermost_frames():
        while frame:
            yield frame
            frame = frame.f_back


def _innermost_frames() -> list[FrameType | None]:
    innermost = [sys._current_frames().get(threading.main_thread().ident or 0)]
    # SQLAlchemy's async sessions run code in greenlets, whose stacks end at their own start.
    greenlets = sys.modules.get("greenlet")
    if greenlets and threading.current_thread() is threading.main_thread():
        parent = greenlets.getcurrent().parent
        innermost += [parent.gr_frame] if parent is not None else []
    return innermost


def is_setting_up_a_test() -> bool:
    return os.environ.get("PYTEST_CURRENT_TEST", "").endswith("(setup)") and is_running_tests()
