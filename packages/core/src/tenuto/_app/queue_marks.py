"""Leaving a mark on a task queue, as the reason of one of its settings on the server."""

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, UpdateTaskQueueConfigRequest
from temporalio.service import RPCStatusCode

from tenuto._app.connection import Connection

KEEPS_NO_MARKS = (RPCStatusCode.UNIMPLEMENTED, RPCStatusCode.PERMISSION_DENIED)
"""What a server answers that has no settings for queues, or won't let this client use them."""
_KIND = TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY


async def leave_mark(
    connection: Connection, queue: str, mark: str, rate_for_each_key: float | None = None
) -> None:
    request = UpdateTaskQueueConfigRequest(
        namespace=connection.endpoint.namespace,
        identity=connection.client.identity,
        task_queue=queue,
        task_queue_type=_KIND,
    )
    setting = request.update_fairness_key_rate_limit_default
    setting.reason = mark
    if rate_for_each_key:
        setting.rate_limit.requests_per_second = rate_for_each_key
    await connection.workflow_service.update_task_queue_config(request, retry=True)


async def mark_of(connection: Connection, queue: str) -> str | None:
    request = DescribeTaskQueueRequest(
        namespace=connection.endpoint.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=_KIND,
        report_config=True,
    )
    config = (await connection.workflow_service.describe_task_queue(request, retry=True)).config
    if not config.HasField("fairness_keys_rate_limit_default"):
        return None
    return config.fairness_keys_rate_limit_default.metadata.reason
