from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from temporalio import workflow

import tenuto
from shop.activities import pay_out


@workflow.defn
class Payout:
    """Gathers a seller's transfers, and pays them as one."""

    @workflow.init
    def __init__(self, window: timedelta, transfers: dict[str, Decimal]) -> None:
        self.transfers = transfers
        self.is_due = False

    @workflow.run
    async def run(self, window: timedelta, transfers: dict[str, Decimal]) -> Decimal:
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self.is_due, timeout=window)
        paid, total = set(self.transfers), self.total()
        await pay_out.execute(workflow.info().workflow_id, total)
        tenuto.publish(f"Paid out {total}.")
        if late := {id: amount for id, amount in self.transfers.items() if id not in paid}:
            workflow.continue_as_new(args=[window, late])
        return total

    @workflow.signal
    def add(self, reference: str, amount: Decimal) -> None:
        self.transfers[reference] = amount
        tenuto.publish(f"Received {amount} as {reference}.")

    @workflow.signal
    def pay_now(self) -> None:
        self.is_due = True

    @workflow.query
    def total(self) -> Decimal:
        return sum(self.transfers.values(), Decimal(0))
