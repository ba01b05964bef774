"""A failure as one chain, from the workflow through its children to a file and line."""

import re
from pathlib import Path

from temporalio import exceptions

_PYTHON_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
# JavaScript, Java, Go and .NET put the innermost frame first.
_OTHER_FRAME = re.compile(r"([^\s():]+\.\w+):(?:line )?(\d+)")
_NOT_THE_APPS = re.compile(r"site-packages|node_modules|/lib/python\d|[/\\]tenuto\w*[/\\]_\w")


def failure_chain(error: BaseException | None) -> list[str]:
    lines: list[str] = []
    while error is not None:
        lines.append("  " * len(lines) + _link(error))
        error = error.__cause__
    return lines


def root_cause(error: BaseException) -> str:
    """The type and message of what an activity raised, or else of the timeout that ended it."""
    while isinstance(error, exceptions.ActivityError | exceptions.ChildWorkflowError):
        if not error.__cause__:
            break
        error = error.__cause__
    kind = isinstance(error, exceptions.ApplicationError) and error.type
    return f"{kind or type(error).__name__}: {getattr(error, 'message', error)}"


def _link(error: BaseException) -> str:
    if isinstance(error, exceptions.ChildWorkflowError):
        return f"child workflow {error.workflow_type} {error.workflow_id!r}"
    if isinstance(error, exceptions.ActivityError):
        is_an_item = error.activity_id.startswith("item ")  # A map item's message names it.
        return error.message if is_an_item else f"activity {error.activity_type}"
    if not isinstance(error, exceptions.FailureError):
        return f"{type(error).__name__}: {error}"
    kind = isinstance(error, exceptions.ApplicationError) and error.type
    place = _place(error.failure.stack_trace) if error.failure else None
    return f"{kind or type(error).__name__}: {error.message}" + (f" (at {place})" if place else "")


def _place(stack_trace: str) -> str | None:
    frames = _PYTHON_FRAME.findall(stack_trace)[::-1] or _OTHER_FRAME.findall(stack_trace)
    own = [frame for frame in frames if not _NOT_THE_APPS.search(frame[0])]
    places = [f"{file}:{line}" for file, line in own or frames]
    return places[0].removeprefix(f"{Path.cwd()}/") if places else None
