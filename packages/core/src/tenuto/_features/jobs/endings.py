"""What follows a job: its line in the log, `Hooks.ended`, `on_failure` and keeping its failure.

They run in a child workflow that the job abandons. So they can't hold up its result or its id, and
the job's history is the same whichever of them a deploy has.
"""

import asyncio
import dataclasses
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import FailureError, is_cancelled_exception

from tenuto._base.durations import in_words
from tenuto._base.failure_chains import root_cause
from tenuto._definitions.headers import CallRules, Header, Parameters, sending
from tenuto._definitions.options import AUTO_HEARTBEAT_TIMEOUT
from tenuto._features.jobs import names
from tenuto._features.jobs.deadlines import is_an_expiry
from tenuto._features.jobs.job import JobState
from tenuto._features.jobs.plan import FailureCall
from tenuto._features.limits.semaphores import Semaphore
from tenuto._payloads.packing import packed
from tenuto._worker.metrics import Series
from tenuto._workflow.blocks import wait_despite_cancellation
from tenuto._workflow.instance import PAYLOAD_LIMIT

logger = logging.getLogger("tenuto.job")

_LONGEST_ERROR = 2000
_ROOM = 16_384
TIME_FOR_A_HOOK = timedelta(minutes=10)


@dataclass(frozen=True)
class Took(Header):
    """A job's last attempt."""

    KEY = names.TOOK

    attempt: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Ending(Header):
    """How a run of a job has ended, and who is to hear of it."""

    KEY = "tenuto-ending-v1"

    id: str
    run_id: str
    activity: str
    state: JobState
    error: str | None
    age: float
    """The seconds from when the job was due."""
    took: Took | None
    """None if only the job's history knows."""
    summary: str | None = None
    parameters: Parameters = field(default=Parameters())
    hooks: Sequence[str] = ()
    on_failure: FailureCall | None = None
    kept_for: timedelta | None = None

    @property
    def needs_a_workflow(self) -> bool:
        return bool(self.hooks or self.on_failure or self.kept_for or not self.took)

    def report(self) -> None:
        """In a workflow: count the job, and log its line."""
        took = self.took or Took()
        Series(workflow.metric_meter(), "job").note(
            self.activity,
            self.state,
            self.age - took.seconds,
            took.seconds if took.attempt else None,
        )
        self.log()

    def log(self) -> None:
        took = self.took or Took()
        logger.info(
            "Job %s%s %r %s: it waited %s, and %s%s",
            self.activity,
            f" ({self.summary})" if self.summary else "",
            self.id,
            self.state,
            in_words(max(self.age - took.seconds, 0)),
            f"attempt {took.attempt} took {in_words(took.seconds)}"
            if took.attempt
            else "no attempt was running",
            f". {' '.join(self.error.split())}" if self.error else "",
        )


def outcome_of(error: BaseException | None) -> tuple[JobState, str | None]:
    if error is None:
        return JobState.COMPLETED, None
    if is_cancelled_exception(error):
        return JobState.CANCELLED, None
    if is_an_expiry(error):
        return JobState.EXPIRED, None
    return JobState.FAILED, root_cause(error)[:_LONGEST_ERROR]


async def follow(ending: Ending, args: Sequence[RawValue]) -> None:
    """In a job: set going what follows it. A cancellation that comes now is too late to count."""
    is_replaying = workflow.unsafe.is_replaying()
    if not ((is_replaying or ending.needs_a_workflow) and workflow.patched("tenuto-ending-v1")):
        if not is_replaying:
            ending.report()
        return
    starting = asyncio.create_task(
        workflow.start_child_workflow(
            names.ENDING,
            args=[ending.as_value(), _arguments_for(ending, args)],
            id=names.ending_id(ending.id, ending.run_id),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
        )
    )
    await wait_despite_cancellation(starting.done)
    starting.exception()  # A reset of the job finds that its ending has been started.


def _arguments_for(ending: Ending, args: Sequence[RawValue]) -> RawValue:
    """The packed arguments, if anyone listens and they fit beside the rest."""
    whole = packed(each.payload for each in args if ending.hooks or ending.on_failure)
    limit = workflow.extern_functions().get(PAYLOAD_LIMIT, lambda: None)()
    return RawValue(packed(()) if limit and whole.ByteSize() > limit - _ROOM else whole)


@workflow.defn(name=names.ENDING, sandboxed=False)
class JobEnding:
    """Histories hold what this does, so change it only behind `workflow.patched`."""

    @workflow.run
    async def run(self, told: RawValue, arguments: RawValue) -> None:
        took = await workflow.execute_local_activity(
            names.LAST_ATTEMPT,
            told,
            result_type=RawValue,
            start_to_close_timeout=timedelta(seconds=8),
        )
        ending = dataclasses.replace(Ending.of_value(told), took=Took.of_value(took))
        if not workflow.unsafe.is_replaying():
            ending.report()
        values = [ending.as_value(), arguments]
        calls = [_tell_hooks(name, values) for name in ending.hooks]
        calls += [_run(ending.on_failure, values)] if ending.on_failure else []
        calls += [_keep(ending)] if ending.kept_for else []
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            # The worker has logged a failure, and nobody waits for this workflow.
            if isinstance(outcome, BaseException) and not isinstance(outcome, FailureError):
                raise outcome


async def _tell_hooks(name: str, values: Sequence[RawValue]) -> None:
    await workflow.execute_activity(
        names.ENDED,
        args=[name, *values],
        start_to_close_timeout=TIME_FOR_A_HOOK,
        heartbeat_timeout=AUTO_HEARTBEAT_TIMEOUT,
        summary=name[:200],
    )


async def _keep(ending: Ending) -> None:
    await workflow.execute_activity(
        names.KEEP,
        ending.as_value(),
        start_to_close_timeout=TIME_FOR_A_HOOK,
        heartbeat_timeout=AUTO_HEARTBEAT_TIMEOUT,
    )


async def _run(call: FailureCall, values: Sequence[RawValue]) -> None:
    async with Semaphore(*call.semaphore) if call.semaphore else nullcontext():
        with sending(CallRules(is_about_a_job=True).as_headers()):
            await workflow.execute_activity(
                call.activity, args=values, result_type=RawValue, **call.options.given()
            )
