"""The outermost layer of an attempt: its state, its context, and the record of its failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from pydantic import ValidationError
from temporalio import activity
from temporalio.bridge.proto.activity_task import Start
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory, CancelledError

from tenuto._base.errors import PayloadTooLargeError
from tenuto._injection.lifetime import attempt_lifetime
from tenuto._payloads.reading import describe
from tenuto._sdk.activities import UNREADABLE_ARGUMENTS
from tenuto._sdk.logs import mute_failure_warnings
from tenuto._worker.attempt import Attempt, current_attempt
from tenuto._worker.late_commits import CancelRequestedError, TimedOutError
from tenuto._worker.tracebacks import trim_traceback

logger = logging.getLogger("tenuto.activity")


class Supervisor:
    def __init__(
        self,
        converter: DataConverter,
        size_limit: int,
        report: Callable[[Start, BaseException], None],
        *,
        may_shrink: bool,
    ) -> None:
        self._report = report
        self._converter = converter
        self._size_limit = size_limit
        self._may_shrink = may_shrink

    async def __call__(self, start: Start, run: Callable[[], Awaitable[object]]) -> object:
        attempt = Attempt(start, self._size_limit, may_shrink=self._may_shrink)
        # The attempt has a task of its own, so these end with it.
        current_attempt.set(attempt)
        attempt_lifetime.set(attempt.lifetime)
        mute_failure_warnings()
        try:
            result = await run()
            if attempt.payload is None or result is not attempt.result:
                return result  # An interceptor has replaced it.
            await self._check_encoded_size(attempt, RawValue(attempt.payload))
            return RawValue(attempt.payload)
        except (CancelledError, asyncio.CancelledError) as error:
            details = activity.cancellation_details()
            if details and details.worker_shutdown:
                raise ApplicationError("Its worker stopped.", type="WorkerShutdown") from None
            if not details:
                self._report(start, error)
            raise
        except CancelRequestedError as error:
            await error.tell_the_server()
            activity.raise_complete_async()
        except TimedOutError as error:
            self._report(start, error)
            if start.is_local:
                raise
            activity.raise_complete_async()  # So that its workflow gets the server's own timeout.
        except Exception as error:
            trim_traceback(error)
            if clearer := _about_arguments(start, error):
                self._report(start, clearer)
                raise clearer from None
            self._report(start, error)
            raise

    async def _check_encoded_size(self, attempt: Attempt, result: RawValue) -> None:
        if result.payload.ByteSize() < self._size_limit / 2 or self._converter.external_storage:
            return
        try:
            attempt.check_size((await self._converter.encode_wrapper([result])).ByteSize())
        except PayloadTooLargeError as error:
            kind = type(error).__name__
            raise ApplicationError(str(error), type=kind, non_retryable=True) from None


def _about_arguments(start: Start, error: Exception) -> TypeError | None:
    cause = error.__cause__
    if isinstance(cause, ValidationError) and str(error) == UNREADABLE_ARGUMENTS:
        name = start.activity_type
        return TypeError(f"An argument of {name} is no {cause.title} ({describe(cause)}).")
    return None


def log_failure(start: Start, error: BaseException) -> None:
    ids = {
        "activity_type": start.activity_type,
        "activity_id": start.activity_id,
        "attempt": start.attempt,
        "workflow_id": start.workflow_execution.workflow_id or None,
        "workflow_run_id": start.workflow_execution.run_id or None,
    }
    level, outlook = logging.ERROR, "will be retried"
    kind = error.type if isinstance(error, ApplicationError) else type(error).__name__
    if start.attempt == start.retry_policy.maximum_attempts:
        outlook = "was the last"
    if (
        getattr(error, "non_retryable", False)
        or kind in start.retry_policy.non_retryable_error_types
    ):
        # The app foresaw this one, and its workflow hears of it.
        level, outlook = logging.WARNING, "is not retried"
    if getattr(error, "category", None) is ApplicationErrorCategory.BENIGN:
        level = logging.DEBUG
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
