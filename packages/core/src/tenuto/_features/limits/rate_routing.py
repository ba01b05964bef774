"""Sending a workflow's call of a limited activity to the queue that keeps its rate."""

from temporalio import worker, workflow

from tenuto._definitions.registry import Registry
from tenuto._sdk.workflows import fail_task
from tenuto._workflow.blocks import ActivityInput
from tenuto._workflow.run_state import RunState, StartActivity


class RateRouting(RunState):
    def start_activity(
        self, input: ActivityInput, proceed: StartActivity, registry: Registry, *, is_own: bool
    ) -> workflow.ActivityHandle[object]:
        try:
            queue = registry.route(input.activity, getattr(input, "task_queue", None))
        except TypeError as error:
            if not workflow.unsafe.is_replaying():  # The limit may be newer than the call.
                fail_task(error)
        else:
            if isinstance(input, worker.StartActivityInput):
                input.task_queue = queue
        return proceed(input)
