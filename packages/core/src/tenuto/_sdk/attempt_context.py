"""What `temporalio.activity`'s functions see, for an attempt that no worker has polled for."""

import asyncio
import dataclasses
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from temporalio import activity, common
from temporalio.client import Client
from temporalio.exceptions import CancelledError
from temporalio.worker._activity import _ThreadExceptionRaiser


class AttemptContext:
    def __init__(
        self,
        info: activity.Info,
        client: Client,
        heartbeat: Callable[..., None],
        *,
        has_a_task: bool,
    ) -> None:
        """Without a task, the whole attempt is on one thread."""
        self._context = activity._Context(
            info=lambda: info,
            heartbeat=heartbeat,
            cancelled_event=_event(has_a_task),
            worker_shutdown_event=_event(has_a_task) if has_a_task else _NEVER,
            shield_thread_cancel_exception=None,
            payload_converter_class_or_instance=client.data_converter.payload_converter,
            runtime_metric_meter=common.MetricMeter.noop,
            client=client if has_a_task else None,
            cancellation_details=activity._ActivityCancellationDetailsHolder(),
        )
        self._task: asyncio.Task[object] | None = None
        self._raiser: _ThreadExceptionRaiser | None = None

    def enter(self) -> None:
        """Make it that of the rest of this `contextvars` context."""
        activity._Context.set(self._context)

    async def run(self, work: Callable[[], Coroutine[Any, Any, object]]) -> object:
        """Run it in a task of its own, which `cancel` cancels."""
        self._task = asyncio.create_task(work())
        return await self._task

    def run_on_this_thread(self, work: Callable[[], object], *, may_interrupt: bool) -> object:
        """Call it in a copy of the task's context."""
        raiser = self._raiser = _ThreadExceptionRaiser() if may_interrupt else None
        if raiser:
            raiser.set_thread_id(threading.get_ident())
        shield = raiser.shielded if raiser else None
        activity._Context.set(
            dataclasses.replace(self._context, client=None, shield_thread_cancel_exception=shield)
        )
        try:
            return work()
        finally:
            self._raiser = None

    def cancel(self, why: activity.ActivityCancellationDetails) -> None:
        if self._context.cancelled_event.is_set():
            return
        self._context.cancellation_details.details = why
        self._context.cancelled_event.set()
        if raiser := self._raiser:
            raiser.raise_in_thread(CancelledError)
        if self._task:
            self._task.cancel()


def _event(is_awaitable: bool) -> common._CompositeEvent:
    awaitable = asyncio.Event() if is_awaitable else None
    return common._CompositeEvent(thread_event=threading.Event(), async_event=awaitable)


_NEVER = _event(is_awaitable=False)
