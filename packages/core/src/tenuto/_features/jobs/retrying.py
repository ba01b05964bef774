"""Starting a closed job again, with what it has already done."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.common import Priority, RawValue

from tenuto._base.errors import TenutoError
from tenuto._base.generics import Options
from tenuto._definitions.headers import sending
from tenuto._features.jobs import names
from tenuto._features.jobs.earlier_work import EarlierItems, key_of_its_call
from tenuto._features.jobs.parts import Parts
from tenuto._features.jobs.plan import JobPlan
from tenuto._features.jobs.sent import SentJob
from tenuto._features.jobs.starts import packed_parts
from tenuto._payloads.context.searchable import of_the_app
from tenuto._payloads.context.values import fixed_context, from_headers

# Results pass through the new history three times, and the server ends one that has 50 MB.
_MOST_CARRIED_BYTES = 15_000_000


class IncompleteJobError(TenutoError):
    pass


@dataclass(frozen=True)
class Rerun:
    """All that the next run of a job is started with."""

    plan: JobPlan
    context: dict[str, object]
    args: Sequence[Payload]
    """The arguments or, for a job of many items, their packed parts."""
    options: Options

    @classmethod
    async def of_closed(cls, sdk: Client, run: WorkflowExecutionDescription) -> Self:
        if names.is_a_batch(run.workflow_type):
            raise TenutoError(
                f"{run.id!r} is a batch, and a retry would repeat the jobs that it has finished. "
                "Enqueue the others again."
            )
        history = await sdk.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        job = _whole(run.id, await SentJob.of_history(sdk, history.events))
        plan, args = _without_its_past(job.plan, run.start_time), job.args
        activity = str(names.activity_of(run.workflow_type))
        if plan.many:
            items = job.items
            await EarlierItems(sdk, activity, items).read(run.id, run.run_id, history.events)
            args = packed_parts(items, "The list of items with their results", _MOST_CARRIED_BYTES)
        else:
            key = plan.rules.key or key_of_its_call(sdk, run.run_id, activity, history.events)
            plan = dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, key=key))
        return cls(plan, from_headers(job.headers), args, await _options_of(run))

    @classmethod
    async def of_kept(cls, sdk: Client, id: str, kept: WorkflowExecutionDescription) -> Self:
        """Read what `start` has given a kept failure of the job with that id."""
        job = _whole(id, await SentJob.of_run(sdk, kept))
        return cls(job.plan, from_headers(job.headers), job.args, await _options_of(kept))

    @property
    def parts(self) -> Parts:
        return Parts(self.plan.parts_token or "", self.args[1:] if self.plan.many else [])

    async def start(self, sdk: Client, workflow_type: str, **options: Any) -> str | None:
        """Returns the id of the run, which has yet to be sent the `parts`."""
        first, memo = self.args, self.options["memo"] | options.pop("memo", {})
        if self.plan.many:
            first, memo = first[:1], memo | self.parts.memo
        with fixed_context(self.context), sending(self.plan.as_headers()):
            handle = await sdk.start_workflow(
                workflow_type,
                args=[*map(RawValue, first)],
                **self.options | options | {"memo": memo},
            )
        return handle.result_run_id

    def has_started(self, job: SentJob) -> bool:
        """Whether that job is this very retry."""
        if self.plan.many:
            return self.plan.parts_token == job.plan.parts_token
        return self.plan.rules.key is not None and self.plan.rules.key == job.plan.rules.key

    def is_replaced_by(self, job: SentJob) -> bool:
        """Whether a later job of its activity and id leaves nothing for this one to do."""
        if self.plan.many or job.plan.many:
            return False
        if self.plan.call_id and job.plan.call_id:  # Of debounced calls, the last one counts.
            return True
        own, other = (
            each | {"request_id": None} for each in (self.context, from_headers(job.headers))
        )
        return own == other and [each.data for each in self.args] == [
            each.data for each in job.args
        ]

    async def send_missing_parts(self, sdk: Client, run: WorkflowExecution, job: SentJob) -> None:
        """Finish a start that was cut off, given what has arrived."""
        missing = self.parts._replace(payloads=self.parts.payloads[len(job.args) - 1 :])
        await missing.send(sdk, run.id, run.run_id)


def _whole(id: str, job: SentJob) -> SentJob:
    if not job.is_whole:
        raise IncompleteJobError(
            f"The job {id!r} never got all of its items, so enqueue them again."
        )
    return job


def _without_its_past(old: JobPlan, started: datetime) -> JobPlan:
    due = started + old.start_delay if old.start_delay else old.start_at
    return dataclasses.replace(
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


async def _options_of(run: WorkflowExecutionDescription) -> Options:
    keys, priority = run.raw_info.memo.fields.keys() - {names.KEPT_MEMO}, run.raw_info.priority
    return {
        "memo": {key: await run.memo_value(key, type_hint=RawValue) for key in keys},
        "search_attributes": of_the_app(run.typed_search_attributes),
        "priority": Priority(priority.priority_key or None, priority.fairness_key or None),
    }
