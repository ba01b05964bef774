"""The sandbox loads a workflow's whole module for each run, so this one has no neighbours."""

from temporalio import workflow


@workflow.defn
class WaitingAlone:
    is_released = False

    @workflow.run
    async def run(self, number: int) -> int:
        await workflow.wait_condition(lambda: self.is_released)
        return number

    @workflow.signal
    def release(self) -> None:
        self.is_released = True
