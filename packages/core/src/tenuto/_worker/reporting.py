"""Telling the log and the observers of a failed attempt."""

import logging

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from tenuto._base.observers import observers
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import Attempt
from tenuto._worker.failures import StandInError

logger = logging.getLogger("tenuto.activity")

_MANY_ATTEMPTS = 5


def is_foreseen(start: Start, error: BaseException) -> bool:
    """Whether the app has said that such an error ends the retries."""
    if isinstance(error, ApplicationError):
        return error.non_retryable or error.type in start.retry_policy.non_retryable_error_types
    return type(error).__name__ in start.retry_policy.non_retryable_error_types


def is_retried(start: Start, error: BaseException) -> bool:
    return start.attempt != start.retry_policy.maximum_attempts and not is_foreseen(start, error)


def report_failure(attempt: Attempt, error: BaseException) -> None:
    start, ids = attempt.start, attempt.ids
    level, outlook = (
        logging.ERROR,
        "will be retried" if is_retried(start, error) else "was the last",
    )
    if is_foreseen(start, error):  # Its workflow hears of it.
        level, outlook = logging.WARNING, "is not retried"
    if getattr(error, "category", None) is ApplicationErrorCategory.BENIGN:
        level = logging.DEBUG
    # The server doesn't hear of what comes after a timeout, and the timeout is reported itself.
    if level != logging.DEBUG and attempt.seconds_overdue <= 0:
        original = error.original if isinstance(error, StandInError) else error
        tell_observers(attempt, original, is_final=not is_retried(start, error))
    logger.log(
        level,
        "Activity %s (id %s) failed on attempt %d, which %s. Workflow %r, run %s",
        start.activity_type,
        start.activity_id,
        start.attempt,
        outlook,
        ids["workflow_id"],
        ids["workflow_run_id"],
        exc_info=error,
        extra={"temporal_activity": ids},
    )


def report_stop(attempt: Attempt) -> None:
    """Say what becomes of an attempt that its worker ends because it is stopping."""
    start, ids = attempt.start, attempt.ids
    is_lost = attempt.is_the_last or not attempt.has_time_for_another
    logger.log(
        logging.ERROR if is_lost else logging.WARNING,
        "Activity %s (id %s) is cut short on attempt %d, since its worker stops. It %s. "
        "Workflow %r, run %s",
        start.activity_type,
        start.activity_id,
        start.attempt,
        "has no attempt left, and fails for good" if is_lost else "will be retried",
        ids["workflow_id"],
        ids["workflow_run_id"],
        extra={"temporal_activity": ids},
    )


def tell_observers(attempt: Attempt, error: BaseException, *, is_final: bool) -> None:
    """A workflow reports its own call when the time is up. A standalone activity has none."""
    is_out_of_time = not attempt.ids["workflow_id"] and not attempt.has_time_for_another
    start = attempt.start
    keeps_failing = start.attempt == _MANY_ATTEMPTS and not start.retry_policy.maximum_attempts
    is_endless = keeps_failing and not start.schedule_to_close_timeout.ToNanoseconds()
    for observer in observers:
        observer.activity_failed(
            error, attempt.ids, needs_attention=is_final or is_out_of_time or is_endless
        )
