"""Running a job again, with the arguments, options and context that it had."""

import dataclasses
import uuid
from collections.abc import Collection
from datetime import UTC, datetime

from temporalio.api.enums.v1 import ActivityIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    DescribeActivityExecutionResponse,
    StartActivityExecutionRequest,
)
from temporalio.client import ActivityExecutionStatus, Client, WorkflowExecutionDescription
from temporalio.common import Priority, RawValue, WorkflowIDReusePolicy

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.errors import TenutoError
from tenuto._definitions.arguments import Arguments
from tenuto._features.jobs import names
from tenuto._features.jobs.earlier_work import EarlierItems, key_of_its_call
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.starts import packed_parts
from tenuto._inspection import standalone
from tenuto._inspection.reports import status_in_words
from tenuto._payloads.context.values import fixed_context, from_headers

FAILED = ("failed", "timed out")
FAILED_OR_STOPPED = (*FAILED, "terminated", "canceled")
"""Someone has stopped those on purpose, so only a retry by name takes them."""
# Results pass through the new history three times, and the server ends one that has 50 MB.
_MOST_CARRIED_BYTES = 15_000_000
_KEPT = (
    "activity_id",
    "activity_type",
    "schedule_to_close_timeout",
    "schedule_to_start_timeout",
    "start_to_close_timeout",
    "heartbeat_timeout",
    "retry_policy",
    "search_attributes",
    "header",
    "user_metadata",
    "priority",
)


async def why_not(sdk: Client, id: str, statuses: Collection[str]) -> str | None:
    """Why the latest run of that id can't be retried, if it can't."""
    if run := await unless_gone(sdk.get_workflow_handle(id).describe()):
        if not names.activity_of(run.workflow_type):
            return f"{id!r} is a {run.workflow_type} workflow, and only a job can be retried."
        status = status_in_words(run.status)
    elif found := await standalone.find(sdk, id):
        status = status_in_words(ActivityExecutionStatus(found.info.status))
    else:
        return f"No job has the id {id!r}."
    return None if status in statuses else f"The job {id!r} has not failed: it is {status}."


async def retry(sdk: Client, id: str, statuses: Collection[str]) -> None:
    """Run a job again under its id, so that the server refuses a second retry at the same time."""
    if reason := await why_not(sdk, id, statuses):
        raise TenutoError(reason)
    if found := await unless_gone(sdk.get_workflow_handle(id).describe()):
        await _retry_a_job(sdk, found)
    elif activity := await standalone.find(sdk, id):
        await _retry_an_activity(sdk, activity)


async def _retry_a_job(sdk: Client, run: WorkflowExecutionDescription) -> None:
    history = await sdk.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
    job = await SentJob.of_history(sdk, history.events)
    old, items, activity = job.plan, job.items, str(names.activity_of(run.workflow_type))
    if old.many and len(items) < old.many.count:
        raise TenutoError(f"The job {run.id!r} never got all of its items, so enqueue them again.")
    due = run.start_time + old.start_delay if old.start_delay else old.start_at
    plan = dataclasses.replace(
        old,
        start_at=due if due and due > datetime.now(UTC) else None,
        start_delay=None,
        debounce=None,
        max_wait=None,
        calls=None,
    )
    first, more = job.args, []
    if plan.many:
        await EarlierItems(sdk, activity, items).read(run.id, run.run_id, history.events)
        parts = packed_parts(items, "The list of items with their results", _MOST_CARRIED_BYTES)
        first, more = parts[:1], parts[1:]
    else:
        key = plan.rules.key or key_of_its_call(sdk, run.run_id, activity, history.events)
        plan = dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, key=key))
    args = Arguments(map(RawValue, first))
    args.headers = plan.as_headers()
    priority = run.raw_info.priority
    with fixed_context(from_headers(job.headers)):
        handle = await sdk.start_workflow(
            run.workflow_type,
            args=args,
            id=run.id,
            task_queue=run.task_queue,
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            priority=Priority(priority.priority_key or None, priority.fairness_key or None),
        )
    for part in more:
        await handle.signal(names.MORE_ITEMS, args=[plan.parts_token, RawValue(part)])


async def _retry_an_activity(sdk: Client, found: DescribeActivityExecutionResponse) -> None:
    request = StartActivityExecutionRequest(
        namespace=sdk.namespace,
        identity=sdk.identity,
        request_id=str(uuid.uuid4()),
        input=found.input,
        id_reuse_policy=ActivityIdReusePolicy.ACTIVITY_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY,
        **{field.name: value for field, value in found.info.ListFields() if field.name in _KEPT},
    )
    request.task_queue.name = found.info.task_queue
    await sdk.workflow_service.start_activity_execution(request, retry=True)
