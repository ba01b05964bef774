"""Starting a closed job again, with what it has already done."""

import dataclasses
from datetime import UTC, datetime

from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.common import Priority, RawValue, WorkflowIDReusePolicy

from tenuto._base.errors import TenutoError
from tenuto._definitions.headers import sending
from tenuto._features.jobs import names
from tenuto._features.jobs.earlier_work import EarlierItems, key_of_its_call
from tenuto._features.jobs.parts import Parts
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.starts import packed_parts
from tenuto._payloads.context.values import fixed_context, from_headers

# Results pass through the new history three times, and the server ends one that has 50 MB.
_MOST_CARRIED_BYTES = 15_000_000


async def start_again(sdk: Client, run: WorkflowExecutionDescription) -> None:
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
        served=(),
        expires=None,
        cleared=sorted({*old.cleared, "expires"}),
        rules=dataclasses.replace(old.rules, expires_at=None),
    )
    first, more = job.args, []
    if plan.many:
        await EarlierItems(sdk, activity, items).read(run.id, run.run_id, history.events)
        parts = packed_parts(items, "The list of items with their results", _MOST_CARRIED_BYTES)
        first, more = parts[:1], parts[1:]
    else:
        key = plan.rules.key or key_of_its_call(sdk, run.run_id, activity, history.events)
        plan = dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, key=key))
    rest = Parts(plan.parts_token or "", more)
    priority = run.raw_info.priority
    with fixed_context(from_headers(job.headers)), sending(plan.as_headers()):
        handle = await sdk.start_workflow(
            run.workflow_type,
            args=[*map(RawValue, first)],
            id=run.id,
            task_queue=run.task_queue,
            memo=rest.memo if plan.many else None,
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            priority=Priority(priority.priority_key or None, priority.fairness_key or None),
        )
    await rest.send(sdk, run.id, handle.result_run_id)
