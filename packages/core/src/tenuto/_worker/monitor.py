"""The outermost layer of an attempt: its state, and what becomes of its result or its failure."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from pydantic import ValidationError
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, CancelledError

from tenuto._app.application import Application
from tenuto._base.errors import PayloadTooLargeError
from tenuto._base.observers import observers
from tenuto._base.units_of_work import unit_of_work
from tenuto._injection.lifetime import attempt_lifetime
from tenuto._payloads.converter import is_new_input
from tenuto._payloads.reading import describe
from tenuto._sdk.activities import UNREADABLE_ARGUMENTS, completes_later
from tenuto._sdk.bridge import Start
from tenuto._sdk.logs import mute_failure_warnings
from tenuto._worker.attempt import Attempt, current_attempt
from tenuto._worker.debugging import report_directly
from tenuto._worker.executors import on_the_loop
from tenuto._worker.failures import RETRY_LIMIT, sendable, stand_in, would_harm_the_worker
from tenuto._worker.feature import Feature, features_of
from tenuto._worker.lateness import CancelRequestedError, TimedOutError
from tenuto._worker.metrics import note_attempt, series_of
from tenuto._worker.reporting import is_retried, report_stop
from tenuto._worker.tracebacks import trim_traceback


class AttemptMonitor:
    def __init__(
        self,
        app: Application,
        size_limit: int,
        report: Callable[[Attempt, BaseException], None],
        *,
        may_shrink: bool,
    ) -> None:
        self.running: dict[bytes, Attempt] = {}
        """The running attempts, by task token."""
        self.begun = 0
        """How many attempts of the app's own activities have come."""
        self._app, self._report = app, report
        self._converter = app.connection.client.data_converter
        self._features = features_of(app, Feature.around_attempt)
        self._series = series_of(app, "attempt")
        self.size_limit = size_limit
        self._may_shrink = may_shrink

    async def __call__(
        self,
        token: bytes,
        start: Start,
        run: Callable[[], Awaitable[object]],
        *,
        is_detached: bool = False,
    ) -> object:
        attempt = Attempt(start, self.size_limit, may_shrink=self._may_shrink)
        attempt.is_detached = is_detached
        self.begun += not start.activity_type.startswith("tenuto.")
        # The attempt has a task of its own, so these end with it.
        current_attempt.set(attempt)
        unit_of_work.set(attempt)
        attempt_lifetime.set(attempt.lifetime)
        is_new_input.set(lambda: not attempt.has_begun)
        mute_failure_warnings()
        failure: BaseException | None = None
        with ExitStack() as stack:
            self.running[token] = attempt
            stack.callback(self.running.pop, token)
            for observer in observers:
                stack.enter_context(observer.attempt(attempt.ids))
            for feature in reversed(self._features):
                run = functools.partial(feature.around_attempt, self._app, attempt, run)
            try:
                outcome = await self._finished(attempt, await run())
                self._count(attempt, None)
            except BaseException as error:
                self._count(attempt, error)
                outcome = failure = await on_the_loop(self._as_failure(attempt, error))
            if attempt.is_held and not (attempt.is_detached or start.is_local):
                await report_directly(self._app.connection.client, outcome, failure)
            if failure:
                raise failure
            return outcome

    def is_held(self, token: bytes) -> bool:
        return token in self.running and self.running[token].is_held

    def _count(self, attempt: Attempt, error: BaseException | None) -> None:
        if self._series and not attempt.is_counted:
            note_attempt(self._series, attempt, error)

    async def _finished(self, attempt: Attempt, result: object) -> object:
        payload = attempt.payload
        if payload is None or result is not attempt.result:
            return result  # An interceptor has replaced it.
        if payload.ByteSize() >= self.size_limit / 2 and not self._converter.external_storage:
            try:
                encoded = await on_the_loop(self._converter.encode_wrapper([RawValue(payload)]))
                attempt.check_size(encoded.ByteSize())
            except PayloadTooLargeError as error:
                raise stand_in(error, is_final=True) from None
        return RawValue(payload)

    async def _as_failure(self, attempt: Attempt, error: BaseException) -> BaseException:
        start = attempt.start
        if isinstance(error, CancelRequestedError):
            await error.tell_the_server()
            activity.raise_complete_async()
        is_cancellation = isinstance(error, CancelledError | asyncio.CancelledError)
        heard = activity.cancellation_details() if activity.in_activity() else None
        if is_cancellation and heard and heard.worker_shutdown:
            report_stop(attempt)
            return ApplicationError("Its worker stopped.", type="WorkerShutdown")
        if isinstance(error, TimedOutError):
            self._report(attempt, error)
        if isinstance(error, TimedOutError) or (is_cancellation and heard and heard.timed_out):
            if not start.is_local:
                activity.raise_complete_async()  # So that its workflow gets the server's timeout.
            return error
        if (is_cancellation and heard) or completes_later(error):
            return error
        trim_traceback(error)
        error = _about_arguments(start, error) or error
        if not attempt.is_reported:
            self._report(attempt, error)
        if is_cancellation or would_harm_the_worker(error):
            error = stand_in(error)
        error = await sendable(error, self._converter, self.size_limit)
        if self._converter.payload_codec and is_retried(start, error) and not start.is_local:
            # Its time may run out first, and then its workflow gets this failure after all.
            may_be_the_last = bool(start.schedule_to_close_timeout.ToNanoseconds())
            keeps_details = may_be_the_last and bool(getattr(error, "details", ()))
            error = await sendable(error, self._converter, RETRY_LIMIT, keeps_details=keeps_details)
        return error


def _about_arguments(start: Start, error: BaseException) -> TypeError | None:
    cause = error.__cause__
    is_of_the_sdk = isinstance(error, ApplicationError) and error.message == UNREADABLE_ARGUMENTS
    if is_of_the_sdk and isinstance(cause, ValidationError):
        name = start.activity_type
        return TypeError(f"An argument of {name} is no {cause.title} ({describe(cause)}).")
    return None
