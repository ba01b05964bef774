"""What orders and subscriptions can be found by."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

import tenuto

CUSTOMER = SearchAttributeKey.for_keyword("Customer")
STAGE = SearchAttributeKey.for_keyword("Stage")


def enter_stage(stage: str, step: str) -> None:
    """The stage is for searching, and the step for the customer's page."""
    tenuto.publish(step)
    workflow.upsert_search_attributes([STAGE.value_set(stage)])
