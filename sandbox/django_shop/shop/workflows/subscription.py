from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError

import tenuto
from shop.activities import charge, note
from shop.terms import Terms
from shop.workflows.search import current_stage, enter_stage

TRIAL_DAYS, PERIOD_DAYS, GRACE_DAYS = 14, 30, 7
CHARGES_PER_RUN = 12


@workflow.defn
class Subscription:
    """One for each customer, for as long as they pay."""

    @workflow.init
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.subject = workflow.info().workflow_id

    @workflow.run
    async def run(self, terms: Terms) -> None:
        async with tenuto.Saga() as saga:
            saga.add_compensation(self.close, "cancelled")
            if terms.in_trial:
                enter_stage("trial")
                await workflow.sleep(TRIAL_DAYS * terms.day)
                terms.in_trial = False
            for _ in range(CHARGES_PER_RUN):
                if not (await self.collect() or await self.collect_after_grace()):
                    await self.close("lapsed")
                    return
                enter_stage("active")
                await workflow.sleep(PERIOD_DAYS * terms.day)
        workflow.continue_as_new(terms)  # So that the history stays short.

    @workflow.signal
    def change_card(self, card: str) -> None:
        self.terms.card = card

    @workflow.query
    def stage(self) -> str:
        return current_stage()

    async def collect(self) -> bool:
        self.tried = self.terms.card
        try:
            await charge.execute(self.subject, self.tried, self.terms.price)
        except ActivityError:
            return False
        return True

    async def collect_after_grace(self) -> bool:
        enter_stage("grace")
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self.terms.card != self.tried, timeout=GRACE_DAYS * self.terms.day
            )
        return await self.collect()

    async def close(self, why: str) -> None:
        await note.execute(self.subject, f"access closed: {why}")
        enter_stage(why)
