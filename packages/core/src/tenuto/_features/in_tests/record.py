"""What the running test has started."""

import os
import unittest
from dataclasses import dataclass
from typing import Any

from temporalio.api.common.v1 import Payload

from tenuto._app.application import Application
from tenuto._base.test_runs import main_frames
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.sent import SentJob


@dataclass
class Entry:
    app: Application
    id: str
    request: Any
    job: SentJob | None = None
    """The job, if it is to run inline."""
    state: JobState = JobState.WAITING
    outcomes: list[Payload] | None = None
    """The outcomes of its items, once it has run."""
    error: BaseException | None = None
    is_over: bool = False
    """Whether its hooks and `on_failure` have run too, which may enqueue its id again."""


_latest: list[tuple[object, list[Entry]]] = [(None, [])]


def of_this_test() -> list[Entry]:
    if _latest[0][0] != (test := _running_test()):
        _latest[0] = (test, [])
    return _latest[0][1]


def _running_test() -> object:
    for frame in main_frames():
        if frame.f_code is unittest.TestCase.run.__code__:
            return frame.f_locals["self"]
        if frame.f_code.co_name == "runtestprotocol":  # pytest's. A test may clear its variable.
            return frame.f_locals["item"].nodeid
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
