"""What the blocking client doesn't take from the async one."""

from collections.abc import Coroutine
from typing import Any, Unpack, overload

from tenuto._api.async_client import AsyncClient
from tenuto._api.handles import WorkflowHandle
from tenuto._base.generics import P, T
from tenuto._client.bridge import block_with_context, refuse_to_block
from tenuto._definitions.activities import BaseActivity
from tenuto._definitions.batching import BaseBatched
from tenuto._definitions.options import ByNameOptions
from tenuto._features.jobs.starts import JobStart, job_start
from tenuto._features.outbox.batched_jobs import goes_in_a_batch, write_batched
from tenuto._features.outbox.joining import tell_hooks


class ClientExtras:
    """What the blocking client doesn't take from the async one."""

    _async: AsyncClient

    @overload
    def enqueue(
        self, activity: BaseActivity[P, Any, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> WorkflowHandle[Any, T]: ...
    @overload
    def enqueue(self, activity: BaseBatched[P], /, *args: P.args, **kwargs: P.kwargs) -> None: ...
    @overload
    def enqueue(
        self, activity: str, /, *args: object, **options: Unpack[ByNameOptions]
    ) -> WorkflowHandle[Any, Any]: ...
    def enqueue(self, activity: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run an activity in the background as a job, and return the job's handle.

        After uncommitted writes it is sent with their commit. `activity.with_options` takes its
        options. For another app's job, pass its name, and its `task_queue` and options here.
        """
        if goes_in_a_batch(job := job_start(self._async._app, activity, args, kwargs)):
            return write_batched(job)
        handle = self._enqueue(job)
        return None if job.batching else handle

    def _enqueue(self, job: JobStart) -> WorkflowHandle[Any, Any]:
        refuse_to_block()
        tell_hooks(job, "enqueue")
        return WorkflowHandle(block_with_context(job.app, self._async._send_job, job))

    def run(self, coroutine: Coroutine[object, object, T]) -> T:
        """Wait for a call of the SDK's client: `client.run(client.sdk.list_schedules())`."""
        return block_with_context(self._async._app, lambda: coroutine)
