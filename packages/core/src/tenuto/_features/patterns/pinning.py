"""`tenuto.same_worker`. The worker's half is in _features/patterns/private_queues.py."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from datetime import timedelta

from temporalio import worker, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from tenuto._base.durations import Duration, as_timedelta
from tenuto._base.errors import TenutoError
from tenuto._workflow.blocks import ActivityInput, Block, ends_the_workflow, no_blocks, open_blocks

# Histories hold these names.
FIND = "tenuto.same_worker.find.v1"
HOLD = "tenuto.same_worker.hold.v1"
RELEASE = "tenuto.same_worker.release.v1"


def hold_queue(private_queue: str) -> str:
    return f"{private_queue}-hold"


class WorkerLostError(ApplicationError, TenutoError):
    """The worker of a `same_worker` block has stopped, and its local files are out of reach."""

    def __init__(self, queue: str) -> None:
        super().__init__(f"The worker of {queue} has stopped.", type="WorkerLostError")


def same_worker(
    task_queue: str | None = None, *, lost_after: Duration = 10
) -> AbstractAsyncContextManager[None]:
    """Run the block's activities in one worker process, among those that serve `task_queue`.

    If that process is silent for `lost_after`, the block raises WorkerLostError.
    """
    return _SameWorker(task_queue, as_timedelta(lost_after, "lost_after"))


def is_pinned() -> bool:
    return any(isinstance(block, _SameWorker) for block in open_blocks.get())


class _SameWorker(Block):
    def __init__(self, task_queue: str | None, lost_after: timedelta) -> None:
        super().__init__()
        self._task_queue = task_queue
        self._lost_after = lost_after
        self._is_lost = False
        self._token = str(workflow.uuid4())

    async def __aenter__(self) -> None:
        with no_blocks():
            self._queue: str = await workflow.execute_activity(
                FIND, task_queue=self._task_queue, start_to_close_timeout=self._lost_after
            )
            self._hold = workflow.start_activity(
                HOLD,
                self._token,
                task_queue=hold_queue(self._queue),
                schedule_to_start_timeout=self._lost_after,
                start_to_close_timeout=timedelta(days=3650),
                heartbeat_timeout=self._lost_after,
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        self._body = asyncio.current_task()
        self._earlier_cancellations = self._body.cancelling() if self._body else 0
        self._hold.add_done_callback(self._lose)
        self._open()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close()
        body, self._body = self._body, None
        if error is not None and not ends_the_workflow(error):
            return  # After a bug, a command here would keep the fixed code from replaying.
        if self._is_lost and body:
            self._cancel_steps()
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)  # A saga inside may have put off the block's cancellation.
            if body.uncancel() > self._earlier_cancellations:
                raise asyncio.CancelledError  # The workflow was cancelled as well, which stands.
            raise WorkerLostError(self._queue) from None
        # A cancellation reaches the hold only by a heartbeat, which fails once the run has closed.
        with no_blocks():
            release = workflow.start_activity(
                RELEASE,
                self._token,
                task_queue=hold_queue(self._queue),
                schedule_to_close_timeout=self._lost_after,
            )
        release.add_done_callback(self._cancel_the_hold_unless_released)
        await asyncio.gather(release, self._hold, return_exceptions=True)

    def _cancel_the_hold_unless_released(self, release: asyncio.Future[object]) -> None:
        """A worker that is alive but has missed the release would hold for ever."""
        has_failed = not release.cancelled() and isinstance(release.exception(), ActivityError)
        if has_failed and not self._hold.done() and workflow.patched("tenuto-hold-ends-v1"):
            self._hold.cancel()

    def _adjust(self, input: ActivityInput, *, is_own: bool) -> None:
        if is_own and isinstance(input, worker.StartActivityInput):
            if self._is_lost:
                raise WorkerLostError(self._queue)
            input.task_queue = self._queue

    def _lose(self, hold: asyncio.Future[object]) -> None:
        if not hold.cancelled() and hold.exception() and self._body:
            self._is_lost = True
            for step in self._steps:
                step.is_out_of_reach |= step.queue == self._queue
            self._body.cancel()
