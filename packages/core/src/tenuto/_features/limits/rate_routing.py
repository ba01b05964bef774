"""Sending the call of a limited activity to the queue that keeps its rate."""

from temporalio import worker, workflow

from tenuto._base.side_queues import rate_queue
from tenuto._definitions.registry import Registry
from tenuto._sdk.workflows import fail_task
from tenuto._workflow.blocks import ActivityInput
from tenuto._workflow.run_state import RunState, StartActivity


def route(registry: Registry, activity: str, queue: str | None) -> str | None:
    """Where a call for that queue goes. None stands for a local call."""
    record = registry.activities_by_name.get(activity)
    if not (record and record.behaviour.has_rate):
        return queue
    if queue != (own := registry.queue_of(record)):
        how = "on another queue or inside same_worker()" if queue else "as a local activity"
        raise TypeError(
            f"{activity} has a rate limit, which the server keeps for the queue {own!r}. "
            f"So it can't run {how}."
        )
    return rate_queue(own, activity)


class RateRouting(RunState):
    def start_activity(
        self, input: ActivityInput, proceed: StartActivity, registry: Registry, *, is_own: bool
    ) -> workflow.ActivityHandle[object]:
        try:
            queue = route(registry, input.activity, getattr(input, "task_queue", None))
        except TypeError as error:
            if not workflow.unsafe.is_replaying():  # The limit may be newer than the call.
                fail_task(error)
        else:
            if isinstance(input, worker.StartActivityInput):
                input.task_queue = queue
        return proceed(input)
