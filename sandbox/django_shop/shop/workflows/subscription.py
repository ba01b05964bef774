from contextlib import suppress

from temporalio import workflow

import tenuto
from shop.activities import note
from shop.terms import Terms
from shop.workflows.paying import why_declined
from shop.workflows.search import enter_stage

TRIAL_DAYS, PERIOD_DAYS, GRACE_DAYS = 14, 30, 7
CHARGES_PER_RUN = 12


@workflow.defn
class Subscription:
    """One for each customer, for as long as they pay."""

    @workflow.init
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.has_a_new_card = False

    @workflow.run
    async def run(self, terms: Terms) -> None:
        async with tenuto.Saga() as saga:
            saga.add_compensation(self.close, "cancelled")
            if terms.in_trial:
                enter_stage("trial", f"The trial of {TRIAL_DAYS} days has begun.")
                await workflow.sleep(TRIAL_DAYS * terms.day)
                terms.in_trial = False

            for _ in range(CHARGES_PER_RUN):
                if not await self.collect():
                    await self.close("lapsed")
                    return
                enter_stage("active", f"Charged {terms.price} for {PERIOD_DAYS} days.")
                await workflow.sleep(PERIOD_DAYS * terms.day)
        workflow.continue_as_new(terms)  # So that the history stays short.

    @workflow.signal
    def change_card(self, card: str) -> None:
        self.terms.card, self.has_a_new_card = card, True
        tenuto.publish(f"The card now ends in {card[-4:]}.")

    async def collect(self) -> bool:
        """It tries each new card of the grace period, and once more when that ends."""
        deadline = workflow.now() + GRACE_DAYS * self.terms.day
        while True:
            self.has_a_new_card = False
            reason = await why_declined(self.terms.card, self.terms.price)
            if not reason or workflow.now() >= deadline:
                return not reason
            enter_stage("grace", f"{reason} There is still time to give another.")
            with suppress(TimeoutError):
                left = deadline - workflow.now()
                await workflow.wait_condition(lambda: self.has_a_new_card, timeout=left)

    async def close(self, why: str) -> None:
        await note.execute(workflow.info().workflow_id, f"access closed: {why}")
        enter_stage(why, f"Access is closed: {why}.")
