"""What orders and subscriptions can be found by."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

CUSTOMER = SearchAttributeKey.for_keyword("Customer")
STAGE = SearchAttributeKey.for_keyword("Stage")


def enter_stage(stage: str) -> None:
    workflow.upsert_search_attributes([STAGE.value_set(stage)])


def current_stage() -> str:
    return workflow.info().typed_search_attributes.get(STAGE) or "new"
