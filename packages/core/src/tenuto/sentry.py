"""Reporting to Sentry."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from tenuto._base.extras import require

require("sentry_sdk", extra="sentry")

import sentry_sdk
from sentry_sdk.integrations import Integration
from sentry_sdk.scope import add_global_event_processor
from sentry_sdk.types import Event, Hint

from tenuto._base.observers import Ids, observers
from tenuto._context.values import passed_on_context

__all__ = ["TenutoIntegration"]

_LONGEST_TAG = 200


class TenutoIntegration(Integration):
    """Gives each attempt a scope of its own, with its ids and its context as tags.

    It sends one event when a call of an activity has failed for good, by a timeout too, and one
    when a workflow is stuck. With `retried_attempts`, it also sends one for each attempt that will
    be retried.
    """

    identifier = "tenuto"

    def __init__(self, *, retried_attempts: bool = False) -> None:
        self.retried_attempts = retried_attempts

    @staticmethod
    def setup_once() -> None:
        """Sentry calls this."""
        observers.append(_Reporter())
        add_global_event_processor(_without_repeats)


class _Reporter:
    @contextmanager
    def attempt(self, ids: Ids) -> Iterator[None]:
        if not _integration():
            yield
            return
        with sentry_sdk.isolation_scope() as scope:
            scope.clear_breadcrumbs()
            scope.generate_propagation_context()
            scope.set_transaction_name(str(ids["activity_type"]))
            # Not as the scope's tags: the context is known only once the headers are decrypted.
            scope.add_event_processor(lambda event, _: _tagged(event, ids))
            yield

    def activity_failed(self, error: BaseException, ids: Ids, *, is_final: bool) -> None:
        if (integration := _integration()) and (is_final or integration.retried_attempts):
            _capture(error, ids)

    def workflow_stuck(self, error: BaseException, ids: Ids) -> None:
        if _integration() and not (reported := _reported(ids["run_id"], type(error).__name__)):
            reported.append(True)
            _capture(error, ids)


def _integration() -> TenutoIntegration | None:
    found = sentry_sdk.get_client().get_integration(TenutoIntegration)
    return found if isinstance(found, TenutoIntegration) else None


@functools.lru_cache(maxsize=10_000)
def _reported(run_id: object, kind: str) -> list[bool]:
    return []


def _capture(error: BaseException, ids: Ids) -> None:
    with sentry_sdk.new_scope() as scope:
        scope.add_event_processor(lambda event, _: _tagged(event, ids))
        scope.capture_exception(error)


def _tagged(event: Event, ids: Ids) -> Event:
    values = {**passed_on_context(), **ids}
    tags = {name: str(value)[:_LONGEST_TAG] for name, value in values.items() if value is not None}
    event["tags"] = {**tags, **event.get("tags", {})}
    return event


def _without_repeats(event: Event, hint: Hint) -> Event | None:
    """Sentry's logging integration would send each of the same failures from its record."""
    record = hint.get("log_record")
    is_ours = getattr(record, "name", "").startswith("tenuto.") and (
        hasattr(record, "temporal_activity") or hasattr(record, "temporal_workflow")
    )
    return None if is_ours and _integration() else event
