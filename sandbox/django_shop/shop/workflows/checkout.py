from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from shop.activities import charge, dispatch, reserve
from shop.workflows.search import current_stage, enter_stage


@workflow.defn
class Checkout:
    @workflow.init
    def __init__(self, order_id: int, card: str) -> None:
        self.cards = [card]
        self.tracking = ""

    @workflow.run
    async def run(self, order_id: int, card: str) -> str:
        amount = await reserve.execute(order_id)
        while True:
            await workflow.wait_condition(lambda: bool(self.cards))
            try:
                await charge.execute(workflow.info().workflow_id, self.cards.pop(0), amount)
                break
            except ActivityError as error:
                if is_cancelled_exception(error):
                    raise
                enter_stage("declined")
        enter_stage("paid")
        await workflow.wait_condition(lambda: bool(self.tracking))
        await dispatch.execute(order_id, self.tracking)
        enter_stage("shipped")
        return self.tracking

    @workflow.signal
    def change_card(self, card: str) -> None:
        self.cards.append(card)

    @workflow.signal
    def ship(self, tracking: str) -> None:
        self.tracking = tracking

    @workflow.query
    def stage(self) -> str:
        return current_stage()
