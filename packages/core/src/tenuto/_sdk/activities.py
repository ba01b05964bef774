"""Running activities."""

import dataclasses
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, cast

from temporalio import activity
from temporalio.bridge.proto.activity_task import Cancel, Start
from temporalio.worker import Worker

from tenuto._base.generics import Hint

UNREADABLE_ARGUMENTS = "Failed decoding arguments"

HintsFor: TypeAlias = Callable[[Start], Awaitable[list[Hint] | None]]
Around: TypeAlias = Callable[[bytes, Start, Callable[[], Awaitable[object]]], Awaitable[object]]


def wait_for_last_polls() -> None:
    """Have a stopping worker give its open polls a moment before it breaks them off.

    Otherwise a task that the server has just handed over is lost, and counts as an attempt.
    """
    os.environ.setdefault("TEMPORAL_POLL_SHUTDOWN_INTERRUPT_WAIT_MS", "1000")


def completes_later(error: BaseException) -> bool:
    """Whether `raise_complete_async` has raised it."""
    return isinstance(error, activity._CompleteAsyncError)


class Attempts:
    """Chooses the type hints for each attempt of a worker, and surrounds it, decoding included.

    Interceptors begin too late for either: the arguments are decoded by then.
    """

    def __init__(
        self, worker: Worker, hints_for: HintsFor, around: Around, is_held: Callable[[bytes], bool]
    ) -> None:
        """`is_held` tells the attempts whose timeouts have been lifted since they began."""
        self._is_held = is_held
        self._hints_for = hints_for
        self._around = around
        self._runner = cast("Any", worker._activity_worker)
        if self._runner:
            self._execute = self._runner._execute_activity
            self._runner._execute_activity = self._surrounded
            self._cancel = self._runner._handle_cancel_activity_task
            self._runner._handle_cancel_activity_task = self._cancel_if_running

    def cancel(self, token: bytes, *, is_timed_out: bool = False) -> None:
        """Cancel an attempt now, as the SDK's core would for a timeout or a shutdown."""
        cancellation = Cancel()
        cancellation.details.is_timed_out = is_timed_out
        cancellation.details.is_worker_shutdown = not is_timed_out
        self._cancel_if_running(token, cancellation)

    def _cancel_if_running(self, token: bytes, cancellation: Cancel) -> None:
        # It can cross the attempt's end. Under `-W error`, the SDK's warning would end the worker.
        is_stale = cancellation.details.is_timed_out and self._is_held(token)
        if token in self._runner._running_activities and not is_stale:
            self._cancel(token, cancellation)

    async def _surrounded(
        self, start: Start, running: object, token: bytes, *rest: object
    ) -> object:
        async def run() -> object:
            name, by_name = start.activity_type, self._runner._activities
            hints = await self._hints_for(start)
            if hints is not None and by_name[name].arg_types != hints:
                # The SDK reads this entry before its first await, so attempts can't mix.
                by_name[name] = dataclasses.replace(by_name[name], arg_types=hints)
            return await self._execute(start, running, token, *rest)

        return await self._around(token, start, run)
