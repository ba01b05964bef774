"""Time skipping, on a server that has none of its own.

Each workflow notes its timers and reads the test's clock. `advance` sends it a signal for the
timer that is due, which the workflow turns into that timer's firing. Such a history replays only
under this same wrapper.
"""

from typing import Any

from temporalio.api.enums.v1 import TimeoutType
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails

from tenuto._api.features import HELPERS
from tenuto._app.rpc_errors import is_gone
from tenuto._base.clocks import real_time_ns
from tenuto._base.errors import ConfigurationError
from tenuto._base.side_queues import apps_queue
from tenuto._features.in_tests.hurrying import hurry
from tenuto._features.jobs.names import RUN_BATCH
from tenuto._features.maps.items import BATCH
from tenuto._sdk.bridge import WorkflowActivation, WorkflowActivationCompletion
from tenuto._testing.state import ActivityTimeout, KitState, Run
from tenuto._workflow import instance

STATE = "tenuto_kit_state"
"""The name under which the worker hands the test's state into the sandbox."""
_FIRE = "__tenuto_fire_timer:"


async def fire_next_timer(state: KitState, client: Client, final_offset: int) -> bool:
    """Move the clock to the earliest timer within reach and fire it. False if there is none."""
    timers = [
        (due, run_id, seq)
        for run_id, run in list(state.runs.items())
        for seq, due in list(run.timers.items())
        if run_id not in state.resting_helpers
    ]
    if not timers or min(timers)[0] > real_time_ns() + final_offset:
        state.clock.raise_offset(final_offset)
        state.resting_helpers.clear()
        return False
    due, run_id, seq = min(timers)
    run = state.runs[run_id]
    state.resting_helpers = state.resting_helpers | {run_id} if run.is_a_helper else set()
    state.clock.raise_offset(due - real_time_ns())
    try:
        await client.get_workflow_handle(run.workflow_id, run_id=run_id).signal(f"{_FIRE}{seq}")
    except RPCError as error:
        if not is_gone(error):
            raise
        run.timers.clear()  # The run has closed.
    return True


class Runner(instance.Runner):
    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        return _Instance(det)  # type: ignore[abstract]


class _Instance(instance.Instance):
    def __init__(self, details: WorkflowInstanceDetails) -> None:
        super().__init__(details)
        self._given = details.extern_functions
        self.notes = Run(details.info.workflow_id, details.info.workflow_type in HELPERS)

    @property
    def state(self) -> KitState:
        state: KitState = self._given[STATE]()
        return state

    def report(self, error: BaseException) -> None:
        self.state.fail(error)

    def activate(self, act: WorkflowActivation) -> WorkflowActivationCompletion:
        if any(job.HasField("remove_from_cache") for job in act.jobs):
            return super().activate(act)
        for job in act.jobs:
            self.receive(job)
        completion = super().activate(act)
        if completion.HasField("successful"):
            completion.successful.ClearField("versioning_behavior")  # The worker has no version.
        for command in completion.successful.commands:
            self.send(command, act.timestamp.ToNanoseconds())
        if not act.is_replaying:
            self.state.runs[act.run_id] = self.notes
            self.state.workflow_ids[self.notes.workflow_id] = None
        return completion

    def set_the_clock(self, act: WorkflowActivation) -> None:
        act.timestamp.FromNanoseconds(self.state.clock.at(act.timestamp.ToNanoseconds()))

    def receive(self, job: Any) -> None:
        if (signal := job.signal_workflow.signal_name).startswith(_FIRE):
            job.fire_timer.seq = int(signal.removeprefix(_FIRE))
        kind = job.WhichOneof("variant")
        body = getattr(job, kind)
        if kind == "fire_timer":
            self.notes.timers.pop(body.seq, None)
        elif kind.endswith("_external_workflow"):
            self.notes.in_transit.discard((kind.removeprefix("resolve_"), body.seq))
        elif kind == "resolve_activity" and body.result.HasField("failed"):
            failure = body.result.failed.failure
            cause = failure.cause if failure.HasField("cause") else failure
            if cause.application_failure_info.type == ActivityTimeout.__name__:
                cause.timeout_failure_info.timeout_type = TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE

    def send(self, command: Any, now: int) -> None:
        kind = command.WhichOneof("variant")
        body = getattr(command, kind)
        if kind == "start_timer":
            self.notes.timers[body.seq] = now + body.start_to_fire_timeout.ToNanoseconds()
        elif kind == "cancel_timer":
            self.notes.timers.pop(body.seq, None)
        elif kind.endswith("_external_workflow_execution"):
            self.notes.in_transit.add((kind.removesuffix("_execution"), body.seq))
        elif kind == "start_child_workflow_execution":
            self.state.workflow_ids[body.workflow_id] = None
            if ("workflow", body.workflow_type) in self.state.mocks:
                body.task_queue = self.state.queue_of_mocks
            self.require_worker(body.workflow_type, body.task_queue)
        elif kind in (
            "schedule_activity",
            "schedule_local_activity",
        ) and body.activity_type not in (BATCH, RUN_BATCH):
            hurry(body.retry_policy)
        if kind == "schedule_activity":
            is_mocked = ("activity", body.activity_type) in self.state.mocks
            if is_mocked or body.activity_type in self.state.remote_activities:
                body.task_queue = self.state.queues[0]
            self.require_worker(body.activity_type, body.task_queue)

    def require_worker(self, name: str, queue: str) -> None:
        if queue and apps_queue(queue) not in self.state.queues:
            self.state.fail(
                ConfigurationError(
                    f"{name} was sent to the queue {queue!r}, which this app doesn't serve. List "
                    "it in the queues setting or, if it is another service's, mock it."
                )
            )
