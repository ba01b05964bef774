"""All that a person wants to know of one workflow, as plain data."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.client import WorkflowExecution

from tenuto._application import Application
from tenuto._client.asynchronous import AsyncClient
from tenuto._client.chains import failure_chain
from tenuto._inspection.timeline import Span, spans_of
from tenuto._workflow.saga import MEMO_KEY


@dataclass(frozen=True)
class Summary:
    id: str
    run_id: str
    workflow: str
    status: str
    task_queue: str
    started: datetime
    closed: datetime | None

    @classmethod
    def of(cls, run: WorkflowExecution) -> "Summary":
        status = run.status.name.lower().replace("_", " ") if run.status else "unknown"
        return cls(
            run.id,
            run.run_id,
            run.workflow_type,
            status,
            run.task_queue,
            run.start_time,
            run.close_time,
        )


@dataclass(frozen=True)
class Step:
    kind: str
    name: str
    status: str
    offset_seconds: float
    seconds: float
    attempts: int | None
    error: str | None


@dataclass(frozen=True)
class Report:
    summary: Summary
    seconds: float
    input: Any
    result: Any
    failure: list[str]
    timeline: list[Step]
    unreadable: str | None
    """Why some payloads are left out, if any are."""
    ui_url: str | None


async def report(app: Application, workflow_id: str, run_id: str | None = None) -> Report:
    client = AsyncClient(app)
    described = await client.get_workflow_handle(workflow_id, run_id=run_id).describe()
    history = await client.get_workflow_handle(workflow_id, run_id=described.run_id).fetch_history()
    events = history.events
    summary, reader, last = Summary.of(described), _Reader(app), events[-1]
    end = summary.closed or max(datetime.now(UTC), last.event_time.ToDatetime(UTC))

    async def step(span: Span) -> Step:
        status = "abandoned" if summary.closed and not span.end else span.status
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
        )

    failed = last.workflow_execution_failed_event_attributes
    failure = await reader.chain(failed.failure if failed.HasField("failure") else None)
    if reason := last.workflow_execution_terminated_event_attributes.reason:
        failure = [f"terminated: {reason}"]
    failure += await reader.attempt(described.memo_value(MEMO_KEY, [])) or []
    results = await reader.values(
        last.workflow_execution_completed_event_attributes.result.payloads
    )
    endpoint = app.connection.endpoint
    path = "/".join(
        quote(part, safe="")
        for part in (endpoint.namespace, "workflows", summary.id, summary.run_id)
    )
    return Report(
        summary=summary,
        seconds=(end - summary.started).total_seconds(),
        input=await reader.values(
            events[0].workflow_execution_started_event_attributes.input.payloads
        ),
        result=results[0] if results else None,
        failure=failure,
        timeline=[await step(span) for span in spans_of(events, described.raw_description)],
        unreadable=reader.problem,
        ui_url=endpoint.ui_url and f"{endpoint.ui_url}/namespaces/{path}/history",
    )


class _Reader:
    """Decodes what it can, and remembers why it couldn't decode the rest."""

    def __init__(self, app: Application) -> None:
        self._converter = app.converter
        self.problem: str | None = None

    async def values(self, payloads: Sequence[Payload]) -> Any:
        return await self.attempt(self._converter.decode(payloads))

    async def chain(self, failure: Failure | None) -> list[str]:
        if failure is None:
            return []
        return failure_chain(await self.attempt(self._converter.decode_failure(failure)))

    async def attempt(self, decoding: Awaitable[Any]) -> Any:
        try:
            return await decoding
        except Exception as error:
            self.problem = self.problem or str(error)
            return None
