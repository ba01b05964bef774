"""For the row on the test kit."""

from datetime import timedelta

from temporalio import workflow

from benchmarks.app.flows import TIMEOUT


@workflow.defn
class Renewals:
    @workflow.run
    async def run(self) -> None:
        for month in range(12):
            await workflow.sleep(timedelta(days=30))
            await workflow.execute_activity("step", month, **TIMEOUT)
