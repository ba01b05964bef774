"""The present state of one run, with its cause or what it waits for."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecution, WorkflowExecutionDescription

from tenuto._app.application import Application
from tenuto._app.rpc_errors import unless_gone
from tenuto._base.holds import Hold
from tenuto._base.side_queues import apps_queue, rate_queue
from tenuto._client.diagnosis import Diagnosis
from tenuto._features.jobs import kept
from tenuto._features.jobs.ids import is_cancelled
from tenuto._features.jobs.kept import FailedJob
from tenuto._features.jobs.names import activity_of, job_type
from tenuto._features.jobs.states import failure_of, verdict_of
from tenuto._features.limits.pauses import is_paused
from tenuto._inspection.reports import Summary
from tenuto._inspection.timeline import TURN, spans_of

_STARTED = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
_SHORT_HISTORY = 200


@dataclass(frozen=True)
class Situation:
    summary: Summary
    state: str
    """The server's status, or else stuck, paused, stopping, queued, limited, in line, delayed,
    refused, expired, discarded or superseded."""
    cause: str = ""
    due: datetime | None = None
    """When a delayed run goes on."""

    @classmethod
    def of_kept(cls, run: WorkflowExecution, job: FailedJob) -> "Situation":
        kind, attributes = job_type(job.name), Summary.of(run).attributes
        queue, time = apps_queue(job.task_queue), job.failed
        summary = Summary(job.id, job.run_id, kind, "failed", queue, time, time, None, attributes)
        return cls(summary, "failed", job.cause)


class Situations:
    """Make one for each page, since it remembers the queues and the pauses."""

    def __init__(self, app: Application) -> None:
        self._app, self._sdk = app, app.connection.client
        self._diagnosis = Diagnosis(self._sdk)
        self._pauses: dict[str, asyncio.Future[bool]] = {}

    async def of(self, listed: WorkflowExecution) -> Situation:
        if not listed.close_time:
            run = await self._describe(listed.id, listed.run_id)
            if run and not run.close_time:
                return await self._of_open(run)
            listed = run or listed
        return await self._of_closed(listed)

    async def _of_closed(self, run: WorkflowExecution) -> Situation:
        sdk, summary = self._sdk, Summary.of(run)
        if summary.status == "completed":
            return Situation(summary, summary.status)
        has_failed = summary.status in ("failed", "timed out")
        if has_failed and (failure := await kept.find(sdk, run.id, run.run_id)):
            return Situation(summary, "failed", (await FailedJob.of(failure)).cause)
        latest = await self._describe(run.id)
        if not latest or latest.run_id != run.run_id:
            return Situation(summary, "superseded")
        state, cause = summary.status, ""
        if state == "failed":
            error = await failure_of(sdk, run)
            state, cause = verdict_of(error), await self._diagnosis.cause(error)
        if has_failed and await kept.is_settled(sdk, run.id, run.run_id):
            state = "discarded"
        return Situation(summary, state, cause)

    async def _of_open(self, run: WorkflowExecutionDescription) -> Situation:
        raw, stuck = run.raw_description, await self._diagnosis.of(run)
        summary, calls = Summary.of(run, stuck), raw.pending_activities
        if stuck:
            return Situation(summary, "paused" if any(map(Hold.of, calls)) else "stuck", stuck)
        if is_cancelled(run):
            return Situation(
                summary, "stopping", "It has been asked to stop, and has not ended yet."
            )
        if is_running(run):
            return Situation(summary, "running")
        if calls:
            name = activity_of(run.workflow_type) or calls[0].activity_type.name
            queue = calls[0].activity_options.task_queue.name
            if apps_queue(queue) in self._app.queues and await self._is_paused(name):
                return Situation(summary, "paused", f"Its activity {name} is paused.")
            return Situation(
                summary,
                "limited" if queue.startswith(rate_queue(apps_queue(queue), "")) else "queued",
            )
        if run.execution_time and run.execution_time > datetime.now(UTC):
            return Situation(summary, "delayed", due=run.execution_time)
        if not summary.job or run.history_length > _SHORT_HISTORY:
            return Situation(summary, "running")
        handle = self._sdk.get_workflow_handle(run.id, run_id=run.run_id)
        spans = [s for s in spans_of((await handle.fetch_history()).events, raw) if not s.end]
        if any(span.kind == TURN for span in spans):
            return Situation(summary, "in line")
        due = min((span.due for span in spans if span.due), default=None)
        return Situation(summary, "delayed" if due else "queued", due=due)

    async def _is_paused(self, activity: str) -> bool:
        """A call is held only once a worker gets to it, but it is paused before that."""
        if activity not in self._pauses:
            self._pauses[activity] = asyncio.create_task(is_paused(self._app, activity))
        return await self._pauses[activity]

    async def _describe(
        self, id: str, run_id: str | None = None
    ) -> WorkflowExecutionDescription | None:
        return await unless_gone(self._sdk.get_workflow_handle(id, run_id=run_id).describe())


def is_running(run: WorkflowExecutionDescription) -> bool:
    """Whether an open run has a child, or an activity that a worker has begun."""
    raw = run.raw_description
    return bool(raw.pending_children) or any(c.state == _STARTED for c in raw.pending_activities)
