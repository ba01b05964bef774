"""Attempts that no worker has polled for: a batch's items, a child's work and inline jobs."""

import asyncio
import concurrent.futures
import contextvars
import functools
import inspect
from collections.abc import Callable
from contextlib import suppress

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from tenuto._base.generics import Function
from tenuto._base.loops import is_on_loop
from tenuto._injection.lifetime import Lifetime
from tenuto._sdk.activities import UNREADABLE_ARGUMENTS
from tenuto._sdk.attempt_context import AttemptContext
from tenuto._sdk.bridge import Start
from tenuto._worker.executors import Pending, left_loop, run_with_no_loop
from tenuto._worker.monitor import AttemptMonitor
from tenuto._worker.runner import ActivityRunner


class Detached:
    """Runs one activity through the same steps as a worker does, one attempt at a time."""

    def __init__(
        self,
        runner: ActivityRunner,
        monitor: AttemptMonitor,
        client: Client,
        threads: concurrent.futures.Executor | None,
    ) -> None:
        self.runner = runner
        self.on_heartbeat: Callable[..., None] = lambda *details: None
        """Called on the loop."""
        self._function = runner.for_sdk()
        self._is_async = inspect.iscoroutinefunction(self._function)
        self._monitor = monitor
        self._client = client
        self._threads = threads
        self._running: tuple[str, AttemptContext] | None = None

    async def work_through(self, attempts: Callable[[], Pending[None]]) -> None:
        """Run code that makes many attempts, and that reaches the loop only by `on_the_loop`.

        For a `def` activity it stays on one thread, since a hop costs more than a small attempt.
        """
        declared, lifetime = self.runner.record.declared, Lifetime()
        needs_loop = self._is_async or any(each.needs_loop(lifetime) for each in self.runner.needs)
        if needs_loop or not declared.no_thread_cancel_exception:
            await attempts()
        else:
            left_loop.set(asyncio.get_running_loop())
            await self._in_a_thread(lambda: run_with_no_loop(attempts()))

    async def run(self, start: Start, info: activity.Info) -> Payload:
        """Raises the failure that the server would get. Use `cancel` to stop it."""
        has_a_task = is_on_loop()
        loop = asyncio.get_running_loop() if has_a_task else left_loop.get()
        heartbeat = functools.partial(self._hand_over, loop)
        context = AttemptContext(info, self._client, heartbeat, has_a_task=has_a_task)
        is_direct = self._is_async or not has_a_task
        call = self._function if is_direct else functools.partial(self._on_a_thread, context)

        async def attempt() -> object:
            context.enter()
            steps = functools.partial(self._attempt, start, call)
            return await self._monitor(info.task_token, start, steps, is_detached=True)

        self._running = info.activity_id, context
        if has_a_task:
            result = await context.run(attempt)
        else:
            result = contextvars.copy_context().run(run_with_no_loop, attempt())
        if isinstance(result, RawValue):
            return result.payload
        return self._client.data_converter.payload_converter.to_payloads([result])[0]  # A mock's.

    def cancel(self, why: activity.ActivityCancellationDetails, only: str | None = None) -> None:
        """`only` is an activity id, since the thread may have gone on to the next attempt."""
        if (running := self._running) and only in (None, running[0]):
            running[1].cancel(why)

    def _hand_over(self, loop: asyncio.AbstractEventLoop, *details: object) -> None:
        if self._is_async:
            self.on_heartbeat(*details)
        else:
            loop.call_soon_threadsafe(self.on_heartbeat, *details)

    async def _attempt(self, start: Start, call: Function) -> object:
        hints = self.runner.hints(len(start.input), start.header_fields)
        try:
            args = activity.payload_converter().from_payloads(start.input, hints)
        except Exception as error:
            raise ApplicationError(UNREADABLE_ARGUMENTS) from error

        async def perform() -> object:
            return await call(*args) if is_on_loop() else call(*args)

        return await self.runner.run_outer(perform)

    async def _on_a_thread(self, context: AttemptContext, *args: object) -> object:
        may_interrupt = not self.runner.record.declared.no_thread_cancel_exception
        return await self._in_a_thread(
            lambda: context.run_on_this_thread(
                lambda: self._function(*args), may_interrupt=may_interrupt
            )
        )

    async def _in_a_thread(self, work: Callable[[], object]) -> object:
        running = asyncio.get_running_loop().run_in_executor(
            self._threads, contextvars.copy_context().run, work
        )
        while not running.done():
            # The thread has been told, and must be waited for.
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        return running.result()
