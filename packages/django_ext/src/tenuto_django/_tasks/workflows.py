"""The workflow of the tasks that Tenuto 0.1 enqueued. Their histories still need it."""

from temporalio import workflow

from tenuto_django._tasks.activities import run_task
from tenuto_django._tasks.records import Enqueued, Outcome

EARLIER_NAME = "django.tasks.v1"


@workflow.defn(name=EARLIER_NAME)
class DjangoTask:
    @workflow.run
    async def run(self, enqueued: Enqueued) -> Outcome:
        if enqueued.run_after and enqueued.run_after > workflow.now():
            await workflow.sleep(enqueued.run_after - workflow.now())
        return await run_task.with_options(
            task_queue=workflow.info().task_queue,
            start_to_close_timeout=enqueued.timeout,
            summary=enqueued.path,
        ).execute(enqueued)
