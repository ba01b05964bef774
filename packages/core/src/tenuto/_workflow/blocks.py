"""`async with` blocks that have a say in what starts inside them."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from temporalio import worker, workflow

from tenuto._sdk.workflows import is_being_evicted

ActivityInput: TypeAlias = worker.StartActivityInput | worker.StartLocalActivityInput


@dataclass(eq=False)
class Step:
    """An activity, a child workflow or a task, which all open blocks share."""

    task: asyncio.Task[object]
    queue: str | None = None
    is_out_of_reach: bool = False
    """Whether the step's worker is lost, so that nothing waits for it."""
    is_stopping: bool = False
    """Whether the step was cancelled.

    Its task can't tell, since the SDK takes that back at once.
    """

    @property
    def has_ended(self) -> bool:
        return self.is_out_of_reach or self.task.done()

    def cancel(self) -> None:
        self.is_stopping = True
        # One that is cleaning up after a cancellation must not get a second.
        if not self.task.cancelling():
            self.task.cancel()
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())


class Block:
    def __init__(self) -> None:
        self._steps: dict[Step, None] = {}  # Those that are running, in a stable order.

    def _adjust(self, input: ActivityInput, *, is_own: bool) -> None:
        """Change an activity's options before it starts."""

    def _open(self) -> None:
        open_blocks.set((*open_blocks.get(), self))

    def _close(self) -> None:
        open_blocks.set(tuple(block for block in open_blocks.get() if block is not self))

    def _add(self, step: Step) -> None:
        self._steps[step] = None
        step.task.add_done_callback(lambda _: self._steps.pop(step))

    def _cancel_steps(self) -> None:
        for step in self._steps:
            step.cancel()


open_blocks: ContextVar[tuple[Block, ...]] = ContextVar("tenuto_blocks", default=())


def adjust(input: ActivityInput, *, is_own: bool) -> None:
    for block in open_blocks.get():
        block._adjust(input, is_own=is_own)


def track(task: asyncio.Task[object], queue: str | None = None) -> Step:
    step = Step(task, queue)
    for block in open_blocks.get():
        block._add(step)
    return step


class StepHandle(asyncio.Future[object]):
    """Stands for an activity's handle in a block, and hears of a cancellation at once.

    Otherwise an activity that finished in spite of it would swallow the cancellation.
    """

    def __init__(self, step: Step, *, is_patient: bool) -> None:
        """A patient one is for a caller that asked to wait until a cancelled activity has ended."""
        super().__init__()
        self._step = step
        self._is_patient = is_patient
        step.task.add_done_callback(self._take)

    def cancel(self, msg: object = None) -> bool:
        self._step.is_stopping = True
        self._step.task.cancel(msg)
        if self._is_patient and not self._step.has_ended:
            return True
        return super().cancel(msg)

    def _take(self, handle: asyncio.Task[object]) -> None:
        error = None if handle.cancelled() else handle.exception()
        if self.done():
            return
        if handle.cancelled():
            super().cancel()
        elif error:
            self.set_exception(error)
            self.exception()  # So that asyncio logs nothing if a saga ended it unawaited.
        else:
            self.set_result(handle.result())


@contextmanager
def no_blocks() -> Iterator[None]:
    """Leave the enclosing blocks, for what is no step of theirs."""
    enclosing = open_blocks.get()
    open_blocks.set(())
    try:
        yield
    finally:
        open_blocks.set(enclosing)


def ends_the_workflow(error: BaseException) -> bool:
    """True of a failure or a cancellation. Not of a bug, continue-as-new or cache eviction."""
    if isinstance(error, asyncio.CancelledError):
        return not is_being_evicted()
    return isinstance(error, Exception) and workflow.is_failure_exception(error)


async def wait_despite_cancellation(condition: Callable[[], bool]) -> bool:
    """Returns whether a cancellation came meanwhile."""
    was_cancelled = False
    while not condition():
        try:
            await workflow.wait_condition(condition)
        except asyncio.CancelledError:
            if is_being_evicted():
                raise
            was_cancelled = True
    return was_cancelled
