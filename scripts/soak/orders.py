"""The workflow of both soak apps."""

from datetime import timedelta

from temporalio import workflow

NOTES = 2


@workflow.defn
class Order:
    def __init__(self):
        self.heard = []

    @workflow.run
    async def run(self, number: int, earlier: list[int]) -> None:
        if not earlier:
            await workflow.execute_activity(
                "post", number, start_to_close_timeout=timedelta(seconds=10)
            )
        await workflow.wait_condition(lambda: bool(self.heard))
        if number % 3 == 0 and NOTES - 1 not in self.heard:
            workflow.continue_as_new(args=[number, earlier + self.heard])
        await workflow.wait_condition(lambda: NOTES - 1 in self.heard)

    @workflow.signal
    def note(self, index: int) -> None:
        self.heard.append(index)
