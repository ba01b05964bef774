"""`async with` blocks that have a say in the activities that start inside them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from temporalio import worker, workflow

from tenuto import _sdk


class Block:
    def __init__(self) -> None:
        self._steps: list[asyncio.Future[Any]] = []

    def _adjust(
        self, input: worker.StartActivityInput | worker.StartLocalActivityInput, *, is_own: bool
    ) -> None:
        """Change an activity's options before it starts."""

    def _open(self) -> None:
        open_blocks.set((*open_blocks.get(), self))

    def _close(self) -> None:
        open_blocks.set(tuple(block for block in open_blocks.get() if block is not self))

    def _cancel_steps(self) -> list[asyncio.Future[Any]]:
        running = [step for step in self._steps if not step.done()]
        for step in running:
            step.cancel()
        return running


open_blocks: ContextVar[tuple[Block, ...]] = ContextVar("tenuto_blocks", default=())


def track(step: Any) -> Any:
    for block in open_blocks.get():
        block._steps = [each for each in block._steps if not each.done()] + [step]
    return step


def track_activity(handle: Any) -> Any:
    """Inside a block, whoever awaits the activity hears of a cancellation at once.

    Otherwise an activity that finished in spite of it would swallow the cancellation.
    """
    if not open_blocks.get():
        return handle
    outer = asyncio.shield(track(handle))
    outer.add_done_callback(lambda _: outer.cancelled() and handle.cancel())
    return outer


@contextmanager
def no_blocks() -> Iterator[None]:
    """For a block's own activities, which are no steps of an enclosing one."""
    enclosing = open_blocks.get()
    open_blocks.set(())
    try:
        yield
    finally:
        open_blocks.set(enclosing)


def ends_the_workflow(error: BaseException) -> bool:
    """True of a failure or a cancellation. Not of a bug, continue-as-new or cache eviction."""
    if isinstance(error, asyncio.CancelledError):
        return not _sdk.is_being_evicted()
    return isinstance(error, Exception) and workflow.is_failure_exception(error)
