"""What the server knows of a task queue and its workers."""

from datetime import UTC, datetime, timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, DescribeTaskQueueResponse
from temporalio.client import Client

WORKFLOWS = TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
ACTIVITIES = TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
# A poll lasts a minute, but the server lists a poller for five.
_POLLER_IS_GONE_AFTER = timedelta(seconds=70)


async def describe_queue(
    client: Client, name: str, kind: TaskQueueType.ValueType, *, with_stats: bool = False
) -> DescribeTaskQueueResponse:
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=name),
        task_queue_type=kind,
        report_stats=with_stats,
    )
    return await client.workflow_service.describe_task_queue(request)


def live_pollers(queue: DescribeTaskQueueResponse) -> list[PollerInfo]:
    cutoff = datetime.now(UTC) - _POLLER_IS_GONE_AFTER
    return [each for each in queue.pollers if each.last_access_time.ToDatetime(UTC) > cutoff]
