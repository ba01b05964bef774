"""Whether what an attempt has raised ends the retries."""

import asyncio

from temporalio.exceptions import ApplicationError, CancelledError

from tenuto._base.errors import PayloadTooLargeError
from tenuto._base.generics import Options
from tenuto._definitions.headers import CallRules
from tenuto._definitions.options import class_name
from tenuto._sdk.activities import completes_later
from tenuto._worker.attempt import Attempt
from tenuto._worker.failures import StandInError
from tenuto._worker.lateness import TooLateError


class InterruptedAttemptError(ApplicationError):
    """A failure that is not the body's, which `retry_on` takes as it does a lost worker."""


def is_final(error: BaseException, attempt: Attempt, options: Options) -> bool:
    error = error.original if isinstance(error, StandInError) else error
    never = (PayloadTooLargeError, *(options.get("non_retryable") or ()))
    if isinstance(error, never) or attempt.has_unsendable_result:
        return True
    retried = retried_classes(attempt, options)
    if retried is None or _is_no_verdict_of_the_body(error, attempt):
        return False
    return not any(class_name(each) in retried for each in type(error).__mro__)


def retried_classes(attempt: Attempt, options: Options) -> list[str] | None:
    """The names of the classes to retry.

    The call's own `retry_on` comes before the declared one.
    """
    if (own := CallRules.read(attempt.headers).retry_on) is not None:
        return own
    return None if options.get("retry_on") is None else [*map(class_name, options["retry_on"])]


def _is_no_verdict_of_the_body(error: BaseException, attempt: Attempt) -> bool:
    interruptions = (asyncio.CancelledError, CancelledError, TooLateError, InterruptedAttemptError)
    return (
        isinstance(error, interruptions)
        or completes_later(error)
        or getattr(error, "next_retry_delay", None) is not None  # It asks to be retried.
        or attempt.has_returned
        or attempt.is_reported
        or attempt.seconds_overdue > 0
    )
