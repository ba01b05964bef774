"""`@tenuto.on_queue`."""

from collections.abc import Callable
from typing import TypeVar

from tenuto._definitions.activities import BaseActivity, spec_of, with_spec

T = TypeVar("T")
_ATTRIBUTE = "__tenuto_queue__"


def on_queue(name: str) -> Callable[[T], T]:
    """Give a workflow, an activity or a class of activities its task queue."""
    if not isinstance(name, str) or not name.strip():
        raise TypeError('on_queue takes the name of a queue, as in @tenuto.on_queue("billing").')

    def decorate(target: T) -> T:
        if isinstance(target, BaseActivity):
            return with_spec(target, declared=spec_of(target).declared | {"task_queue": name})
        setattr(target, _ATTRIBUTE, name)
        return target

    return decorate


def queue_of(target: object) -> str | None:
    """The queue that a definition names, if any."""
    option = spec_of(target).option("task_queue") if isinstance(target, BaseActivity) else None
    return option or getattr(target, _ATTRIBUTE, None)
