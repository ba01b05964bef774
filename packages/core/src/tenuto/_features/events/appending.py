"""Sending events to a workflow's log, which the first of them starts."""

from typing import NamedTuple

from temporalio.client import Client, WorkflowExecution
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.side_queues import apps_queue, features_queue
from tenuto._definitions.headers import sending
from tenuto._features.events.messages import Entry, Handover, microseconds
from tenuto._payloads.context.values import fixed_context

LOG = "tenuto.log.v1"
APPEND = "tenuto.log.append.v1"


class Owner(NamedTuple):
    """The workflow that a log belongs to, with all the runs that continue or retry it."""

    id: str
    first_run_id: str

    @property
    def log_id(self) -> str:
        return f"tenuto-events:{self.first_run_id}"

    async def has_ended(self, sdk: Client) -> bool:
        run = await unless_gone(sdk.get_workflow_handle(self.id).describe())
        return run is None or bool(run.close_time) or Owner.of(run) != self

    @classmethod
    def of(cls, run: WorkflowExecution) -> "Owner":
        return cls(run.id, run.raw_info.first_run_id or run.run_id)


async def append(app: Application, owner: Owner, queue: str, entry: Entry) -> None:
    """`queue` is the owner's. If that is another service's, this app's workers keep the log."""
    sdk = app.connection.client
    queue = queue if apps_queue(queue) in app.queues else app.registry.home_queue

    async def send(before: Handover, policy: WorkflowIDReusePolicy) -> None:
        with fixed_context({}), sending(before.as_headers()):
            await sdk.start_workflow(
                LOG,
                owner,
                id=owner.log_id,
                task_queue=features_queue(queue),
                id_reuse_policy=policy,
                start_signal=APPEND,
                start_signal_args=[RawValue(entry.as_payload())],
            )

    try:
        await send(Handover(), WorkflowIDReusePolicy.REJECT_DUPLICATE)
    except WorkflowAlreadyStartedError:
        if not await owner.has_ended(sdk):  # Someone has terminated the log, or reset its owner.
            closed = await sdk.get_workflow_handle(owner.log_id).describe()
            before = Handover(microseconds(closed.close_time or closed.start_time), closed.run_id)
            await send(before, WorkflowIDReusePolicy.ALLOW_DUPLICATE)
