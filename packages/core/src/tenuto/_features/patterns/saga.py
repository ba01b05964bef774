"""`tenuto.Saga`."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, Self, overload

from temporalio import workflow

from tenuto._base.failure_chains import failure_chain
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._features.transactions.call_notes import compensating
from tenuto._sdk.declarations import declared_activity
from tenuto._sdk.workflows import is_being_evicted
from tenuto._workflow.blocks import ActivityInput, Block, ends_the_workflow, no_blocks

P = ParamSpec("P")

MEMO_KEY = "tenuto-failed-compensations-v1"
_Cancellation = workflow.ActivityCancellationType


class Saga(Block):
    """Undoes the steps of its block if the block is cancelled, or raises what fails a workflow.

    A bug undoes nothing: the workflow waits for the fix, and then goes on.
    """

    def __init__(self, *, parallel: bool = False) -> None:
        super().__init__()
        self._parallel = parallel
        self._compensations: list[tuple[str, Callable[[], Awaitable[Any]]]] = []
        self.failed_compensations: list[BaseException] = []
        self._reports: list[str] = []

    @overload
    def add_compensation(
        self, undo: BaseActivity[P, Any, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    @overload
    def add_compensation(
        self, undo: Callable[P, Awaitable[Any]], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    def add_compensation(self, undo: Any, /, *args: Any, **kwargs: Any) -> None:
        """Register how to undo a step. Do so before the step, which may take effect and fail."""
        name = getattr(undo, "__name__", repr(undo))
        if isinstance(undo, BaseActivity):
            spec_of(undo).signature.positions(args, kwargs)  # Fail now, not while undoing.
            undo = undo.execute
        elif not callable(undo):
            raise TypeError("Pass the compensation and its arguments: add_compensation(refund, 7).")
        elif declared_activity(undo):
            raise TypeError(
                f"{name} has no timeouts of its own. Use @tenuto.activity, or "
                f"add_compensation(workflow.execute_activity, {name}, ...)."
            )
        self._compensations.append((name, functools.partial(undo, *args, **kwargs)))

    async def __aenter__(self) -> Self:
        self._open()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close()
        if error is None or not ends_the_workflow(error):
            return
        with no_blocks():  # Neither an outer saga nor a lost worker may cut a refund short.
            undoing = asyncio.create_task(self._undo())
        was_cancelled = False
        while not undoing.done():
            try:
                await asyncio.shield(undoing)
            except asyncio.CancelledError:
                if is_being_evicted():
                    raise
                was_cancelled = True
        undoing.result()
        if was_cancelled and not isinstance(error, asyncio.CancelledError):
            _cancel_at_next_wait()
        if self._reports:
            for report in self._reports:
                error.add_note(report)
            workflow.upsert_memo({MEMO_KEY: [*workflow.memo_value(MEMO_KEY, []), *self._reports]})

    def _adjust(self, input: ActivityInput, *, is_own: bool) -> None:
        if input.cancellation_type is _Cancellation.TRY_CANCEL:
            input.cancellation_type = _Cancellation.WAIT_CANCELLATION_COMPLETED

    async def _undo(self) -> None:
        # A refund must not overtake its charge.
        self._cancel_steps()
        await workflow.wait_condition(lambda: all(step.has_ended for step in self._steps))
        last_first = self._compensations[::-1]
        with compensating([step.task for step in self._steps]):
            if self._parallel:
                await asyncio.gather(*(self._compensate(*each) for each in last_first))
            else:
                for each in last_first:
                    await self._compensate(*each)

    async def _compensate(self, name: str, undo: Callable[[], Awaitable[Any]]) -> None:
        try:
            await undo()
        except Exception as error:
            if not workflow.is_failure_exception(error):
                raise
            self.failed_compensations.append(error)
            self._reports.append(
                f"The compensation {name} failed: {failure_chain(error)[-1].strip()}"
            )
            workflow.logger.error("%s", self._reports[-1])


def _cancel_at_next_wait() -> None:
    """Re-arm the cancellation, so that a workflow that catches the original error still gets it."""
    if task := asyncio.current_task():
        task.uncancel()
        task.cancel()
