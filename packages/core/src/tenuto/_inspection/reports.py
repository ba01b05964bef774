"""Summaries and detailed reports of workflow runs, as plain data."""

import json
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from urllib.parse import quote

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowExecution

from tenuto._api.async_client import AsyncClient
from tenuto._app.application import Application
from tenuto._base.durations import in_words
from tenuto._base.failure_chains import failure_chain
from tenuto._base.generics import T
from tenuto._base.plurals import counted
from tenuto._base.side_queues import apps_queue
from tenuto._client.diagnosis import Diagnosis
from tenuto._features.batched.contents import unpack_jobs
from tenuto._features.events.live_state import live_state
from tenuto._features.events.messages import Progress
from tenuto._features.jobs.kept import FailedJob
from tenuto._features.jobs.names import LOST_WORKER, activity_of, is_a_batch, job_type, kept_id
from tenuto._features.jobs.sent import SentJob
from tenuto._features.limits.holders import holders_of
from tenuto._features.patterns.saga import MEMO_KEY
from tenuto._inspection.timeline import Span, spans_of
from tenuto._payloads.context.searchable import of_the_app
from tenuto._payloads.storage import stored_payloads_explained
from tenuto._payloads.writing import write_json


@dataclass(frozen=True)
class Summary:
    """One run of a workflow, as a list shows it."""

    id: str
    run_id: str
    workflow: str
    status: str
    task_queue: str
    started: datetime
    closed: datetime | None
    stuck: str | None = None
    """What keeps an open run from going on, in a sentence."""
    attributes: Mapping[str, object] = field(default_factory=dict)
    """The run's search attributes, without the server's own."""
    is_standalone: bool = False
    """Whether it is a standalone activity, and no workflow."""

    @property
    def job(self) -> str | None:
        """The activity's name if the run is a job, or else `None`."""
        return activity_of(self.workflow)

    @classmethod
    def of(cls, run: WorkflowExecution, stuck: str | None = None) -> "Summary":
        """Summarise the SDK's entry in a list, or its description."""
        return cls(
            run.id,
            run.run_id,
            run.workflow_type,
            status_in_words(run.status),
            apps_queue(run.task_queue),
            run.start_time,
            run.close_time,
            stuck,
            {pair.key.name: pair.value for pair in of_the_app(run.typed_search_attributes)},
        )


def status_in_words(status: Enum | None) -> str:
    return status.name.lower().replace("_", " ") if status else "unknown"


@dataclass(frozen=True)
class Step:
    """An activity, timer, signal, update or child in a run's timeline."""

    kind: str
    name: str
    status: str
    offset_seconds: float
    seconds: float
    attempts: int | None
    error: str | None
    due: datetime | None = None
    """The time at which a timer is to fire."""
    child: str | None = None
    """A child's workflow id."""

    @property
    def took(self) -> str:
        """The step's length in words, if it has one."""
        return in_words(self.seconds) if self.seconds else ""


@dataclass(frozen=True)
class Report:
    """The details of one run: its input, outcome and timeline."""

    summary: Summary
    seconds: float
    input: object
    result: object
    failure: list[str]
    timeline: list[Step]
    unreadable: str | None
    """Why some payloads are left out, if any are."""
    ui_url: str | None
    progress: Progress | None = None
    waits_for: Mapping[str, list[str]] = field(default_factory=dict)
    """The keys of the semaphores that the run waits for, each with the ids of its holders."""
    parent: tuple[str, str] | None = None
    """The parent's workflow id and run id."""
    lost_workers: int = 0
    """How often a supervised worker has died while it ran this job."""

    @property
    def took(self) -> str:
        """The run's length so far, in words."""
        return in_words(self.seconds)

    @property
    def input_as_json(self) -> str:
        """The input as indented JSON, or "" if it can't be read."""
        return _indented(self.input)

    @property
    def result_as_json(self) -> str:
        """The result as indented JSON, or "" if there is none."""
        return _indented(self.result)


def _indented(value: object) -> str:
    if value is None:
        return ""
    return json.dumps(json.loads(write_json(value)), indent=2, ensure_ascii=False)


async def report(app: Application, workflow_id: str, run_id: str | None = None) -> Report:
    client = AsyncClient(app)
    described = await client.get_workflow_handle(workflow_id, run_id=run_id).describe()
    history = await client.get_workflow_handle(workflow_id, run_id=described.run_id).fetch_history()
    events = history.events
    stuck = await Diagnosis(client.sdk).of(described)
    summary, reader, last = Summary.of(described, stuck), Reader(app), events[-1]
    end = summary.closed or max(datetime.now(UTC), last.event_time.ToDatetime(UTC))

    async def step(span: Span) -> Step:
        left = "left to run" if span.outlives_its_run else "abandoned"
        status = left if summary.closed and not span.end else span.status
        offset, length = span.start - summary.started, (span.end or end) - span.start
        chain = await reader.chain(span.failure)
        error = chain[-1].strip() if chain else None
        return Step(
            span.kind,
            span.name,
            status,
            offset.total_seconds(),
            length.total_seconds(),
            span.attempts,
            error,
            span.due,
            span.child,
        )

    failed = last.workflow_execution_failed_event_attributes
    failure = await reader.chain(failed.failure if failed.HasField("failure") else None)
    if reason := last.workflow_execution_terminated_event_attributes.reason:
        failure = [f"terminated: {reason}"]
    failure += await reader.attempt(described.memo_value(MEMO_KEY, [])) or []
    results = await reader.values(
        last.workflow_execution_completed_event_attributes.result.payloads
    )
    live = await live_state(client.sdk, described)
    endpoint = app.connection.endpoint
    path = "/".join(
        quote(part, safe="")
        for part in (endpoint.namespace, "workflows", summary.id, summary.run_id)
    )
    return Report(
        summary=summary,
        seconds=(end - summary.started).total_seconds(),
        input=await reader.attempt(_input(app, described.workflow_type, events)),
        result=results[0] if results else None,
        failure=failure,
        timeline=[await step(span) for span in spans_of(events, described.raw_description)],
        unreadable=reader.problem,
        ui_url=endpoint.ui_url and f"{endpoint.ui_url}/namespaces/{path}/history",
        progress=live.progress,
        parent=(described.parent_id, described.parent_run_id or "")
        if described.parent_id
        else None,
        waits_for=await holders_of(client.sdk, live.semaphores),
        lost_workers=sum(
            each.workflow_execution_signaled_event_attributes.signal_name == LOST_WORKER
            for each in events
        ),
    )


async def report_of_kept(app: Application, job: FailedJob) -> Report:
    """What is left of a failed job once the server has forgotten its run."""
    kind, reader = job_type(job.name), Reader(app)
    handle = app.connection.client.get_workflow_handle(kept_id(job.id, job.run_id))
    queue, events = apps_queue(job.task_queue), (await handle.fetch_history()).events
    return Report(
        summary=Summary(job.id, job.run_id, kind, "failed", queue, job.failed, job.failed),
        seconds=0,
        input=await reader.attempt(_input(app, kind, events)),
        result=None,
        failure=[job.cause],
        timeline=[Step("activity", job.name, "failed", 0, 0, job.attempts, job.cause)],
        unreadable=reader.problem or job.obstacle,
        ui_url=None,
    )


async def _input(app: Application, kind: str, events: Sequence[HistoryEvent]) -> list[object]:
    sdk = app.connection.client
    if not activity_of(kind):
        started = events[0].workflow_execution_started_event_attributes
        return await sdk.data_converter.decode(started.input.payloads)
    job = await SentJob.of_history(sdk, events)
    if is_a_batch(kind):
        jobs = {
            each.workflow_id: await sdk.data_converter.decode(each.input.payloads)
            for each in unpack_jobs(job.args[0])
        }
        return [counted(len(jobs), "job"), jobs]
    return [f"{many.count:,} items"] if (many := job.plan.many) else job.values(None)


class Reader:
    """Decodes payloads, and keeps the first error in `problem` instead of raising it."""

    def __init__(self, app: Application) -> None:
        self._converter = app.connection.client.data_converter
        self.problem: str | None = None

    async def values(self, payloads: Sequence[Payload]) -> list[object] | None:
        return await self.attempt(self._converter.decode(payloads))

    async def chain(self, failure: Failure | None) -> list[str]:
        if failure is None:
            return []
        return failure_chain(await self.attempt(self._converter.decode_failure(failure)))

    async def attempt(self, decoding: Awaitable[T]) -> T | None:
        try:
            with stored_payloads_explained():
                return await decoding
        except Exception as error:
            self.problem = self.problem or str(error)
            return None
