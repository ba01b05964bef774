from temporalio import workflow

import tenuto
from shop.activities import dispatch, reserve
from shop.workflows.paying import why_declined
from shop.workflows.search import enter_stage


@workflow.defn
class Checkout:
    @workflow.init
    def __init__(self, order_id: int, card: str) -> None:
        self.cards = [card]
        self.tracking = ""

    @workflow.run
    async def run(self, order_id: int, card: str) -> str:
        amount = await reserve.execute(order_id)
        tenuto.publish("Reserved the goods.")

        while reason := await why_declined(self.cards.pop(0), amount):
            enter_stage("declined", reason)
            await workflow.wait_condition(lambda: bool(self.cards))
        enter_stage("paid", f"Charged {amount}.")

        await workflow.wait_condition(lambda: bool(self.tracking))
        await dispatch.execute(order_id, self.tracking)
        enter_stage("shipped", f"Shipped as {self.tracking}.")
        return self.tracking

    @workflow.signal
    def change_card(self, card: str) -> None:
        self.cards.append(card)

    @workflow.signal
    def ship(self, tracking: str) -> None:
        self.tracking = tracking
