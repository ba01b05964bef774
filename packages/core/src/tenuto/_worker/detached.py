"""Attempts that no worker has polled for: a batch's items, a child's work and inline jobs."""

import asyncio
import concurrent.futures
import contextvars
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.bridge.proto.activity_task import Start
from temporalio.client import Client
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from tenuto._sdk.activities import UNREADABLE_ARGUMENTS
from tenuto._worker.attempt import current_attempt
from tenuto._worker.runner import ActivityRunner
from tenuto._worker.supervision import Supervisor


class Detached:
    """Runs one activity through the same steps as a worker does, one attempt at a time."""

    def __init__(
        self,
        runner: ActivityRunner,
        supervisor: Supervisor,
        client: Client,
        threads: concurrent.futures.Executor | None,
    ) -> None:
        self.runner = runner
        self.on_heartbeat: Callable[..., None] = lambda *details: None
        """Called on the loop."""
        self._function = runner.for_sdk()
        self._is_async = inspect.iscoroutinefunction(self._function)
        self._supervisor = supervisor
        self._client = client
        self._threads = threads
        self._environment = ActivityEnvironment(client)

    async def run(self, start: Start, info: activity.Info) -> Payload:
        """Raises the failure that the server would get. Use `cancel` to stop it."""
        environment = self._environment = ActivityEnvironment(self._client)
        environment.info = info
        environment.payload_converter = self._client.data_converter.payload_converter
        loop = asyncio.get_running_loop()
        environment.on_heartbeat = functools.partial(self._hand_over, loop)
        result = await environment.run(
            self._supervisor, info.task_token, start, functools.partial(self._attempt, start)
        )
        if isinstance(result, RawValue):
            return result.payload
        return environment.payload_converter.to_payloads([result])[0]  # A mock's.

    def cancel(self, why: activity.ActivityCancellationDetails) -> None:
        self._environment.cancel(why)

    def _hand_over(self, loop: asyncio.AbstractEventLoop, *details: object) -> None:
        if self._is_async:
            self.on_heartbeat(*details)
        else:
            loop.call_soon_threadsafe(self.on_heartbeat, *details)

    async def _attempt(self, start: Start) -> object:
        current_attempt.get().is_detached = True
        hints = self.runner.hints(len(start.input), start.header_fields)
        try:
            args = activity.payload_converter().from_payloads(start.input, hints)
        except Exception as error:
            raise ApplicationError(UNREADABLE_ARGUMENTS) from error
        call = self._function if self._is_async else self._on_a_thread
        return await self.runner.run_outer(lambda: call(*args))

    async def _on_a_thread(self, *args: object) -> object:
        run = functools.partial(self._environment.run, self._function, *args)
        running = asyncio.get_running_loop().run_in_executor(
            self._threads, contextvars.copy_context().run, run
        )
        while not running.done():
            with suppress(
                asyncio.CancelledError
            ):  # The thread has been told, and must be waited for.
                await asyncio.wait([running])
        return running.result()


@dataclasses.dataclass(frozen=True)
class Call:
    """A call of which the server knows nothing, so that its attempts are counted here."""

    template: Start
    info: activity.Info

    @classmethod
    def of(
        cls,
        name: str,
        policy: RetryPolicy | None,
        headers: Mapping[str, Payload],
        within: activity.Info,
    ) -> "Call":
        start = Start(activity_type=name, header_fields=headers, is_local=True)
        start.workflow_execution.workflow_id = within.workflow_id or ""
        start.workflow_execution.run_id = within.workflow_run_id or ""
        (policy or RetryPolicy()).apply_to_proto(start.retry_policy)
        info = dataclasses.replace(
            within,
            activity_type=name,
            retry_policy=policy,
            is_local=True,
            heartbeat_details=[],
            heartbeat_timeout=None,
        )
        return cls(start, info)

    def attempt(
        self,
        id: str,
        args: Sequence[Payload],
        number: int,
        for_it: timedelta | None,
        for_the_rest: timedelta | None,
    ) -> tuple[Start, activity.Info]:
        """The timeouts are for this attempt, and for all that are left."""
        start = Start(activity_id=id, input=args, attempt=number)
        start.MergeFrom(self.template)
        if for_it:
            start.start_to_close_timeout.FromTimedelta(for_it)
        if for_the_rest:
            start.schedule_to_close_timeout.FromTimedelta(for_the_rest)
        return start, dataclasses.replace(
            self.info,
            activity_id=id,
            attempt=number,
            task_token=self.info.task_token + f"{id} {number}".encode(),
            start_to_close_timeout=for_it,
            schedule_to_close_timeout=for_the_rest,
        )
