"""The idempotency key of the running attempt. What goes into it can never change."""

from temporalio import activity

from tenuto._base.errors import TenutoError
from tenuto._definitions.headers import CallRules
from tenuto._features.transactions.call_notes import CallNote
from tenuto._features.transactions.key_recipe import key_of
from tenuto._worker.attempt import Attempt, current_attempt


def idempotency_key() -> str:
    """In an activity: a UUID that is the same on every attempt, and differs for any other call."""
    if not activity.in_activity():
        raise TenutoError("idempotency_key() works only in an activity.")
    info, attempt = activity.info(), current_attempt.get(None)
    note = note_of(attempt) if attempt and info.is_local else CallNote()
    return call_key(info, note.known_as or info.activity_id)


def call_key(info: activity.Info, name: str) -> str:
    if (attempt := current_attempt.get(None)) and (
        kept := CallRules.read(attempt.start.header_fields).key
    ):
        return kept
    # The time tells apart two calls that were given one activity_id. A local one's is not stable.
    scheduled = info.scheduled_time.isoformat() if info.in_workflow and not info.is_local else None
    return key_in_run(info, info.activity_type, name, scheduled)


def key_in_run(info: activity.Info, *parts: str | None) -> str:
    return key_of(info.namespace, info.workflow_run_id or info.activity_run_id, *parts)


def note_of(attempt: Attempt) -> CallNote:
    return CallNote.read(attempt.start.header_fields)  # The SDK decrypts headers in place.
