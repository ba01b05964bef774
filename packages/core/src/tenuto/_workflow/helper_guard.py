"""Refusing the clock and random values in a workflow's helpers, which the sandbox doesn't reach.

The SDK guards a helper by importing its module again for each run. This watches the calls instead.
"""

import dis
import itertools
import os
import random
import sysconfig
import time
from collections.abc import Iterator
from datetime import date
from types import BuiltinFunctionType, FrameType, MethodDescriptorType, MethodType
from typing import Any, get_args

from temporalio import workflow

from tenuto._base.call_watching import CallWatcher
from tenuto._sdk.workflows import fail_task
from tenuto._workflow.sandbox import is_guarded, vouched_for

_NOW, _TIME = ("reads the clock", "workflow.now()"), ("reads the clock", "workflow.time()")
_RANDOM = "makes a random value", "workflow.random() or workflow.uuid4()"
_STOPWATCHES = ("monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
_OF_MODULES = {
    **{("time", name): _TIME for name in ("time", "time_ns", *_STOPWATCHES)},
    ("time", "sleep"): ("blocks the worker", "await workflow.sleep()"),
    (os.urandom.__module__, "urandom"): _RANDOM,
    ("_uuid", "generate_time_safe"): _RANDOM,
}
_NOW_IF_GIVEN_ONLY = {"gmtime": 0, "localtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}
"""With no more arguments than that, these functions of `time` read the clock."""
_OF_DATES = ("now", "utcnow", "today")
_OF_GENERATORS = ("random", "getrandbits", "seed")
_NAMES = {
    *(name for _, name in _OF_MODULES),
    *_NOW_IF_GIVEN_ONLY,
    *_OF_DATES,
    *_OF_GENERATORS,
    "validate_python",
}
_SHARED_GENERATOR = getattr(random.random, "__self__", None)
# What these read doesn't reach the workflow's code.
_TRUSTED = {
    *("temporalio", "tenuto", "importlib", "threading", "queue", "concurrent", "warnings"),
    *("logging", "structlog", "loguru", "logfire", "opentelemetry", "sentry_sdk", "ddtrace"),
    *("newrelic", "prometheus_client", "statsd", "datadog", "coverage", "bdb", "debugpy", "pydevd"),
}
_INSTALLED = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")


def _is_watched(function: Any) -> bool:
    if type(function) is MethodType:  # `random` calls SystemRandom's from the same places.
        return getattr(function.__func__, "__name__", "") in ("random", "getrandbits")
    return type(function) in (BuiltinFunctionType, MethodDescriptorType) and (
        function.__name__ in _NAMES
    )


def _notice(function: Any, owner: object, frame: FrameType) -> None:
    unsafe = workflow.unsafe
    if not unsafe.in_sandbox() or unsafe.is_sandbox_unrestricted():
        return
    if (harm := _harm_of(function, owner, frame)) is None or not (callers := _callers(frame)):
        return
    if function.__name__ in _STOPWATCHES and not _is_the_apps(frame):
        return  # A library's cache or lock.
    libraries = itertools.takewhile(lambda each: not _is_the_apps(each), callers)
    # Pydantic's own calls are those of the app's defaults.
    if (vouched_for - {"pydantic"}).intersection(map(_package_of, libraries)):
        return
    # What a history holds was once accepted, and a query leaves nothing in one.
    if workflow.in_workflow() and not (unsafe.is_replaying() or unsafe.is_read_only()):
        place = next(filter(_is_the_apps, callers), callers[-1])
        fail_task(
            workflow.NondeterminismError(
                f"{place.f_code.co_qualname} ({place.f_code.co_filename}, line {place.f_lineno}) "
                f"{harm[0]} in a workflow, which would break replay. Use {harm[1]}, or an activity."
            )
        )


def _harm_of(function: Any, owner: object, frame: FrameType) -> tuple[str, str] | None:
    name = function.__name__
    if name in _OF_DATES:
        return _NOW if isinstance(owner, type) and issubclass(owner, date) else None
    if name == "seed":  # Without one, the generator asks the system.
        return _RANDOM if frame.f_locals.get("a", 0) is None else None
    if name in _OF_GENERATORS:
        return _RANDOM if owner is _SHARED_GENERATOR else None
    if name == "validate_python":
        return next(filter(None, _harms_of_validation(frame)), None)
    if name in _NOW_IF_GIVEN_ONLY and owner is time:
        instruction, count = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
        is_a_plain_call = dis.opname[instruction] in ("CALL", "PRECALL")
        return _NOW if is_a_plain_call and count <= _NOW_IF_GIVEN_ONLY[name] else None
    return _OF_MODULES.get((getattr(function, "__module__", ""), name))


def _harms_of_validation(frame: FrameType) -> Iterator[tuple[str, str] | None]:
    """Pydantic calls a `default_factory` from compiled code, where no call is seen."""
    given = frame.f_locals
    if frame.f_code.co_qualname == "BaseModel.__init__":
        yield from _harms_of_defaults(type(given["self"]), given["data"], frame)
    elif frame.f_code.co_qualname == "BaseModel.model_validate":
        yield from _harms_of_defaults(given["cls"], given["obj"], frame)


def _harms_of_defaults(
    hint: Any, data: object, frame: FrameType
) -> Iterator[tuple[str, str] | None]:
    for inner in get_args(hint):
        for each in data if isinstance(data, list) else [data]:
            yield from _harms_of_defaults(inner, each, frame)
    if not isinstance(data, dict):
        return
    for name, field in getattr(hint, "__pydantic_fields__", {}).items():
        for key in (keys := {name, field.alias} & data.keys()):
            yield from _harms_of_defaults(field.annotation, data[key], frame)
        if not keys and _is_watched(make := field.default_factory):
            yield _harm_of(make, make.__self__, frame)


def _callers(frame: FrameType | None) -> list[FrameType]:
    """The frames from the call up to the workflow's code or a task's start, if none is trusted."""
    found = []
    while frame:
        module = frame.f_globals.get("__name__", "")
        if _package_of(frame) in _TRUSTED:
            return []
        if module == "asyncio.events":
            break
        found.append(frame)
        if is_guarded(module):
            break
        frame = frame.f_back
    return found


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def _is_the_apps(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_INSTALLED)


helpers = CallWatcher(_is_watched, _notice)
