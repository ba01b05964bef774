from decimal import Decimal

from temporalio import workflow
from temporalio.exceptions import ActivityError

import tenuto
from shop.activities import charge


async def why_declined(card: str, amount: Decimal) -> str | None:
    """Charges the card. None means that it has paid."""
    try:
        await charge.execute(workflow.info().workflow_id, card, amount)
    except ActivityError as error:
        if reason := tenuto.Refusal.reason_of(error):
            return reason
        raise
    return None
