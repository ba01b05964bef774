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

from tenuto._sdk.activities import UNREADABLE_ARGUMENTS
from tenuto._sdk.attempt_context import AttemptContext
from tenuto._sdk.bridge import Start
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
        self._context: AttemptContext | None = None

    async def run(self, start: Start, info: activity.Info) -> Payload:
        """Raises the failure that the server would get. Use `cancel` to stop it."""
        heartbeat = functools.partial(self._hand_over, asyncio.get_running_loop())
        context = self._context = AttemptContext(info, self._client, heartbeat)
        result = await context.run(
            lambda: self._monitor(
                info.task_token, start, lambda: self._attempt(start, context), is_detached=True
            )
        )
        if isinstance(result, RawValue):
            return result.payload
        return self._client.data_converter.payload_converter.to_payloads([result])[0]  # A mock's.

    def cancel(self, why: activity.ActivityCancellationDetails) -> None:
        if self._context:
            self._context.cancel(why)

    def _hand_over(self, loop: asyncio.AbstractEventLoop, *details: object) -> None:
        if self._is_async:
            self.on_heartbeat(*details)
        else:
            loop.call_soon_threadsafe(self.on_heartbeat, *details)

    async def _attempt(self, start: Start, context: AttemptContext) -> object:
        hints = self.runner.hints(len(start.input), start.header_fields)
        try:
            args = activity.payload_converter().from_payloads(start.input, hints)
        except Exception as error:
            raise ApplicationError(UNREADABLE_ARGUMENTS) from error
        call = self._function if self._is_async else functools.partial(self._on_a_thread, context)
        return await self.runner.run_outer(lambda: call(*args))

    async def _on_a_thread(self, context: AttemptContext, *args: object) -> object:
        run = functools.partial(
            context.run_on_this_thread,
            lambda: self._function(*args),
            may_interrupt=not self.runner.record.declared.no_thread_cancel_exception,
        )
        running = asyncio.get_running_loop().run_in_executor(
            self._threads, contextvars.copy_context().run, run
        )
        while not running.done():
            # The thread has been told, and must be waited for.
            with suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        return running.result()
