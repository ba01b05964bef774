"""Single background jobs: Temporal's standalone activities."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic

from temporalio import client
from temporalio.api.enums.v1 import TaskQueueType

from tenuto._client.bridge import block
from tenuto._client.calls import Call, check_call, check_id, for_sdk
from tenuto._client.failures import translated
from tenuto._client.options import JobOptions, T
from tenuto._client.waiting import DEFAULT_WAIT, is_polled, no_worker, wait_for
from tenuto._definitions.records import ActivityRecord
from tenuto._durations import Duration
from tenuto._errors import UnknownNameError, suggest

if TYPE_CHECKING:
    from tenuto._application import Application


def job_call(
    app: "Application", activity: Any, args: Sequence[Any], options: Mapping[str, Any]
) -> Call:
    registry, options = app.registry, for_sdk(args, options)
    check_id(options.get("id"))
    defined = registry.activities_by_name
    record = defined.get(activity) if isinstance(activity, str) else ActivityRecord.of(activity)
    name = activity if isinstance(activity, str) else record and record.name
    if not name:
        raise TypeError(f"{activity!r} is neither an activity nor the name of one.")
    queue = options.get("task_queue") or (record and record.queue)
    if not queue and name not in defined:
        raise UnknownNameError(
            f"No discovered activity is named {name!r}. {suggest(name, filter(None, defined))} "
            "For an activity of another service, pass its task_queue."
        )
    if record:
        check_call(app, record.signature, options, has_result=True)
        defaults = {k: v for k, v in record.options.items() if k in JobOptions.__annotations__}
        options = defaults | options
    return Call(name, options | {"task_queue": queue or registry.default_queue})


class AsyncActivityHandle(Generic[T]):
    """One background job."""

    def __init__(self, app: "Application", handle: client.ActivityHandle[T]) -> None:
        self._app = app
        self._handle = handle
        self.id = handle.id
        self.run_id = handle.run_id

    async def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        """Wait for the result. When `timeout` runs out, the job goes on."""
        return await wait_for(
            self._handle.result, self._app.connection, self.id, timeout, self._why
        )

    async def describe(self) -> client.ActivityExecutionDescription:
        with translated(self._app.connection.endpoint, self.id):
            return await self._handle.describe()

    async def cancel(self, *, reason: str | None = None) -> None:
        with translated(self._app.connection.endpoint, self.id):
            await self._handle.cancel(reason=reason)

    async def _why(self) -> str:
        job = await self._handle.describe()
        sdk = self._app.connection.client
        if await is_polled(sdk, job.task_queue, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY):
            return f"It is on attempt {job.attempt}."
        return no_worker(job.task_queue)


class ActivityHandle(Generic[T]):
    """One background job."""

    def __init__(self, handle: AsyncActivityHandle[T]) -> None:
        self._async = handle
        self.id = handle.id
        self.run_id = handle.run_id

    def result(self, *, timeout: Duration | None = DEFAULT_WAIT) -> T:
        """Wait for the result. When `timeout` runs out, the job goes on."""
        return block(self._async.result, timeout=timeout)

    def describe(self) -> client.ActivityExecutionDescription:
        return block(self._async.describe)

    def cancel(self, *, reason: str | None = None) -> None:
        block(self._async.cancel, reason=reason)
