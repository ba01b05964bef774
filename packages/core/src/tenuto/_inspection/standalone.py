"""Standalone activities, as the commands show them beside workflows."""

from collections.abc import AsyncGenerator
from datetime import UTC, datetime

from temporalio.api.workflowservice.v1 import (
    DescribeActivityExecutionRequest,
    DescribeActivityExecutionResponse,
)
from temporalio.client import ActivityExecutionStatus, Client
from temporalio.service import RPCError, RPCStatusCode

from tenuto._app.application import Application
from tenuto._app.rpc_errors import is_gone
from tenuto._client.diagnosis import Diagnosis
from tenuto._client.pollers import ACTIVITIES
from tenuto._inspection.reports import Reader, Report, Step, Summary, status_in_words

_NOT_FOR_IT = (RPCStatusCode.UNIMPLEMENTED, RPCStatusCode.PERMISSION_DENIED)


async def find(
    sdk: Client, id: str, run_id: str | None = None
) -> DescribeActivityExecutionResponse | None:
    request = DescribeActivityExecutionRequest(
        namespace=sdk.namespace,
        activity_id=id,
        run_id=run_id or "",
        include_input=True,
        include_outcome=True,
        include_last_failure=True,
    )
    try:
        return await sdk.workflow_service.describe_activity_execution(request, retry=True)
    except RPCError as error:
        if is_gone(error) or error.status in _NOT_FOR_IT:
            return None
        raise


async def summaries(sdk: Client, query: str | None) -> AsyncGenerator[Summary, None]:
    diagnosis = Diagnosis(sdk)
    try:
        async for each in sdk.list_activities(query or ""):
            assert each.schedule_time
            found = (
                None if each.close_time else await find(sdk, each.activity_id, each.activity_run_id)
            )
            yield Summary(
                each.activity_id,
                each.activity_run_id or "",
                each.activity_type,
                status_in_words(each.status),
                each.task_queue,
                each.schedule_time,
                each.close_time,
                found and await _stuck(diagnosis, found),
                is_standalone=True,
            )
    except RPCError as error:
        if error.status not in _NOT_FOR_IT:
            raise


async def report(app: Application, found: DescribeActivityExecutionResponse) -> Report:
    info, reader, outcome = found.info, Reader(app), found.outcome
    began = info.schedule_time.ToDatetime(UTC)
    closed = info.close_time.ToDatetime(UTC) if info.HasField("close_time") else None
    seconds = ((closed or datetime.now(UTC)) - began).total_seconds()
    name, status = info.activity_type.name, status_in_words(ActivityExecutionStatus(info.status))
    stuck = None if closed else await _stuck(Diagnosis(app.connection.client), found)
    results = await reader.values(outcome.result.payloads)
    last = await reader.chain(info.last_failure if info.HasField("last_failure") else None)
    error = last[-1].strip() if last else None
    return Report(
        summary=Summary(
            info.activity_id,
            found.run_id,
            name,
            status,
            info.task_queue,
            began,
            closed,
            stuck,
            is_standalone=True,
        ),
        seconds=seconds,
        input=await reader.values(found.input.payloads),
        result=results[0] if results else None,
        failure=await reader.chain(outcome.failure if outcome.HasField("failure") else None),
        timeline=[Step("activity", name, status, 0, seconds, info.attempt, error)],
        unreadable=reader.problem,
        ui_url=None,
    )


async def _stuck(diagnosis: Diagnosis, found: DescribeActivityExecutionResponse) -> str | None:
    info = found.info
    if info.HasField("last_failure"):
        cause = await diagnosis.cause(info.last_failure)
        return f"The job has failed, and is on attempt {info.attempt}. {cause}"
    has_begun = info.HasField("last_started_time")
    return None if has_begun else await diagnosis.queue(info.task_queue, ACTIVITIES)
