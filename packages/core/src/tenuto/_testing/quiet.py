"""Waiting until the test's workflows have nothing left to do but wait."""

import asyncio
from collections.abc import Callable

from temporalio.client import ActivityExecutionStatus, Client, WorkflowExecutionStatus

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.clocks import monotonic
from tenuto._base.errors import WaitTimeoutError
from tenuto._features.patterns.pinning import HOLD
from tenuto._testing.state import KitState


async def wait_for_quiet(
    state: KitState, client: Client, deliver_outbox: Callable[[], None], seconds: float
) -> None:
    """Wait until two polls in a row find no work in progress, and no change between them."""
    deadline, earlier = monotonic() + seconds, None
    while True:
        await asyncio.to_thread(deliver_outbox)
        busy, versions = await _look(state, client)
        state.raise_bug()
        if not busy and versions == earlier:
            return
        if busy and monotonic() > deadline:
            raise WaitTimeoutError(f"After {seconds:g} s, {busy[0]}. Mock it, or let it finish.")
        earlier = None if busy else versions
        await asyncio.sleep(0.002 if busy else 0)


async def _look(state: KitState, client: Client) -> tuple[list[str], dict[str, object]]:
    ids = list(state.workflow_ids)
    found = await asyncio.gather(
        *(unless_gone(client.get_workflow_handle(id).describe()) for id in ids)
    )
    running = {
        each.id: each for each in found if each and each.status is WorkflowExecutionStatus.RUNNING
    }
    busy = []
    for id, described in running.items():
        raw, notes = described.raw_description, state.runs.get(described.run_id)
        names = [each.activity_type.name for each in raw.pending_activities]
        busy += [
            f"the activity {name} of {id!r} is still running" for name in names if name != HOLD
        ]
        # A child that isn't running is yet to start, or its parent is yet to hear of its end.
        awaits_child = any(child.workflow_id not in running for child in raw.pending_children)
        # A started operation waits for its handler's workflow, which is checked separately.
        awaits_child |= any(not each.operation_token for each in raw.pending_nexus_operations)
        if raw.HasField("pending_workflow_task") or awaits_child or (notes and notes.in_transit):
            busy.append(f"the workflow {id!r} is still at work")
    for id in list(state.standalone_ids):
        job = await unless_gone(client.get_activity_handle(id).describe())
        if job and job.status is ActivityExecutionStatus.RUNNING:
            busy.append(f"the job {id!r} is still running")
    return busy, {each.run_id: each.raw_info.state_transition_count for each in found if each}
