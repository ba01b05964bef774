"""Reporting to Sentry."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tenuto._base.extras import require

require("sentry_sdk", extra="sentry")

import sentry_sdk
from sentry_sdk.integrations import Integration
from sentry_sdk.scope import add_global_event_processor
from sentry_sdk.types import Event, Hint

from tenuto._app.application import Application, current_app
from tenuto._app.environment import environments
from tenuto._base.observers import Ids, observers
from tenuto._payloads.context.values import passed_on_context

__all__ = ["TenutoIntegration"]

_LONGEST_TAG = 200
_FILTERED = "[Filtered]"
# The terms that Sentry 3 always filters. It keeps their list private.
_DENIED = re.compile(
    "auth|bearer|credentials|csrf|identity|jwt|key|passw|pwd|saml|secret|session|sid|sso|token|xsrf",
    re.IGNORECASE,
)
_OURS = ("tenuto", "temporalio")


class TenutoIntegration(Integration):
    """Gives each attempt a scope of its own, with its ids and its context as tags.

    It sends one event when a call of an activity has failed for good, by a timeout too, one
    when a call with no limit on its attempts keeps failing, and one when a workflow is stuck. With
    `retried_attempts`, it also sends one for each attempt that will be retried.
    """

    identifier = "tenuto"

    def __init__(self, *, retried_attempts: bool = False) -> None:
        self.retried_attempts = retried_attempts

    @staticmethod
    def setup_once() -> None:
        """Install the integration's hooks. Sentry calls this once."""
        observers.append(_Reporter())
        add_global_event_processor(_from_the_log)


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

    def activity_failed(self, error: BaseException, ids: Ids, *, needs_attention: bool) -> None:
        if (integration := _integration()) and (needs_attention or integration.retried_attempts):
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
    values = {**({} if _is_encrypting() else _filtered(passed_on_context())), **ids}
    tags = {name: str(value)[:_LONGEST_TAG] for name, value in values.items() if value is not None}
    event["tags"] = {**tags, **event.get("tags", {})}
    return _without_payloads(event)


def _filtered(value: Any) -> Any:
    """Filter sensitive values from tags, which Sentry's own denylist doesn't cover."""
    if isinstance(value, list | tuple):
        return [*map(_filtered, value)]
    if not isinstance(value, Mapping):
        return value
    return {
        name: _FILTERED if _is_denied(str(name)) else _filtered(each)
        for name, each in value.items()
    }


def _is_denied(name: str) -> bool:
    scrubber = sentry_sdk.get_client().options.get("event_scrubber")  # Sentry 2 has one.
    return bool(_DENIED.search(name)) or name.lower() in getattr(scrubber, "denylist", ())


def _is_encrypting() -> bool:
    apps = [each for each in environments.apps if isinstance(each, Application)]
    own = current_app.get()
    return any(
        app.converter.payload_codec for app in apps if (app is own if own else app.latest_worker)
    )


def _without_payloads(event: Any) -> Event:
    """Drop Tenuto's and the SDK's locals and, with encryption, text that may quote a payload."""
    is_encrypting = _is_encrypting()
    errors = event.get("exception", {}).get("values", [])
    for each in (*errors, *event.get("threads", {}).get("values", [])):
        for frame in (each.get("stacktrace") or {}).get("frames", []):
            if is_encrypting or (frame.get("module") or "").startswith(_OURS):
                frame.pop("vars", None)
    if is_encrypting:
        for each in errors:
            each["value"] = _FILTERED
        for name in ("breadcrumbs", "extra"):
            event.pop(name, None)
        if "logentry" in event:
            event["logentry"] = {"message": event["logentry"].get("message")}
    return event  # type: ignore[no-any-return]


def _from_the_log(event: Event, hint: Hint) -> Event | None:
    """Drop the duplicate event that Sentry's logging integration makes of a reported failure."""
    record = hint.get("log_record")
    logger = getattr(record, "name", "")
    if not (_integration() and logger.startswith(_OURS)):
        return event
    is_of_a_failure = hasattr(record, "temporal_activity") or hasattr(record, "temporal_workflow")
    return None if is_of_a_failure and logger.startswith("tenuto.") else _without_payloads(event)
