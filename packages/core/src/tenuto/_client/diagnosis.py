"""What an open workflow is stuck on, in a sentence."""

import asyncio
import re
from contextlib import suppress

from temporalio.api.enums.v1 import PendingActivityState, TaskQueueType, WorkflowTaskFailedCause
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import (
    DescribeTaskQueueResponse,
    GetWorkflowExecutionHistoryReverseRequest,
)
from temporalio.client import Client, WorkflowExecutionDescription

from tenuto._app.rpc_errors import unless_gone
from tenuto._base import side_queues
from tenuto._base.failure_chains import failure_chain
from tenuto._base.holds import PAUSED, Hold
from tenuto._base.server_limits import limit_passed
from tenuto._client.pollers import ACTIVITIES, WORKFLOWS, describe_queue, live_pollers
from tenuto._client.versions import Build, pinned_build, why_no_build_serves

_MOST_CHILDREN = 3
_LONGEST_CAUSE = 300
_FORGOTTEN_NAME = re.compile(
    rf"Workflow class job:(\S+?)(?:{side_queues.MARK}\S+)? is not registered"
    r"|Activity function (\S+) .*is not registered"
    r"|Activity type of scheduled event '([^']+)' does not match"
)


class Diagnosis:
    """Finds why runs are stuck. It remembers each queue, so make one for each page or command."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._queues: dict[tuple[str, int], asyncio.Future[DescribeTaskQueueResponse]] = {}

    async def of_run(self, id: str, run_id: str | None = None, depth: int = 2) -> str | None:
        handle = self._client.get_workflow_handle(id, run_id=run_id)
        described = await unless_gone(handle.describe())
        return await self.of(described, depth) if described else None

    async def of(self, run: WorkflowExecutionDescription, depth: int = 2) -> str | None:
        """Why the run is stuck, or None if it has closed or can go on."""
        raw = run.raw_description
        if run.close_time:
            return None
        if raw.pending_workflow_task.attempt > 1:
            return await self._failing_task(run)
        pinned, has_a_task = pinned_build(run), raw.HasField("pending_workflow_task")
        if has_a_task and (why := await self.queue(run.task_queue, WORKFLOWS, pinned)):
            return why
        for pending in raw.pending_activities:
            # Another queue may be outside of the deployment.
            is_on_its_queue = pending.activity_options.task_queue.name == run.task_queue
            if why := await self._activity(pending, pinned if is_on_its_queue else None):
                return why
        for child in raw.pending_children[: _MOST_CHILDREN if depth else 0]:
            if why := await self.of_run(child.workflow_id, child.run_id, depth - 1):
                return f"Its child {child.workflow_id!r} is stuck. {why}"
        return None

    async def queue(
        self, name: str, kind: TaskQueueType.ValueType = WORKFLOWS, pinned: Build | None = None
    ) -> str | None:
        if (name, kind) not in self._queues:
            self._queues[name, kind] = asyncio.create_task(describe_queue(self._client, name, kind))
        found = await self._queues[name, kind]
        if pinned or live_pollers(found):
            return why_no_build_serves(found, pinned)
        # A worker polls a slow side queue only when it has a turn.
        own = side_queues.apps_queue(name)
        if name.startswith(side_queues.rate_queue(own, "")) and not await self.queue(own, kind):
            return None
        return f"No worker polls the task queue {side_queues.in_words(name)}: start one."

    async def cause(self, failure: Failure) -> str:
        with suppress(Exception):
            error = await self._client.data_converter.decode_failure(failure)
            return " ".join(failure_chain(error)[-1].split())[:_LONGEST_CAUSE]
        return "(a failure that can't be read here)"

    async def _failing_task(self, run: WorkflowExecutionDescription) -> str:
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self._client.namespace,
            execution=run.raw_info.execution,
            maximum_page_size=10,
        )
        latest = await self._client.workflow_service.get_workflow_execution_history_reverse(request)
        for event in latest.history.events:
            if event.HasField("workflow_task_timed_out_event_attributes"):
                return "Its task keeps timing out: the worker's log may say why."
            if event.HasField("workflow_task_failed_event_attributes"):
                failed = event.workflow_task_failed_event_attributes
                name = WorkflowTaskFailedCause.Name(failed.cause).lower().replace("_", " ")
                if limit := re.search("pending (.+) limit exceeded", name):
                    return limit_passed(limit[1])
                cause = await self.cause(failed.failure)
                if advice := _about_a_rename(cause):
                    return advice
                return f"Its code keeps failing, and the worker's log has the traceback. {cause}"
        return "Its code keeps failing, and the worker's log has the traceback."

    async def _activity(self, pending: PendingActivityInfo, pinned: Build | None) -> str | None:
        name, queue = pending.activity_type.name, pending.activity_options.task_queue.name
        if hold := Hold.of(pending):
            return (
                f"Its activity {hold.activity} is paused. `resume {hold.activity}` lets it go on."
            )
        is_waiting = pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        unserved = await self.queue(queue, ACTIVITIES, pinned) if is_waiting and queue else None
        was_held = pending.last_failure.application_failure_info.type == PAUSED
        if pending.HasField("last_failure") and not was_held:
            cause = await self.cause(pending.last_failure)
            failed = f"Its activity {name} has failed, and is on attempt {pending.attempt}."
            return _about_a_rename(cause) or " ".join(filter(None, [failed, unserved, cause]))
        return unserved and f"Its activity {name} is waiting. {unserved}"


def _about_a_rename(cause: str) -> str | None:
    """Advice in place of the SDK's words for a name that only the history still has."""
    if not (found := _FORGOTTEN_NAME.search(cause)):
        return None
    name = found[found.lastindex or 0]
    return (
        f"It needs an activity named {name}, which its worker's code lacks or no longer calls. "
        f"If that has been renamed, declare it with aliases=({name!r},)."
    )
