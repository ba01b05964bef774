"""The times after which a job must not begin: its expiry, and its timeouts from when it was due."""

from datetime import datetime, timedelta

from temporalio import exceptions, workflow
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory, TimeoutType

from tenuto._app.application import Application
from tenuto._base.generics import Options
from tenuto._definitions.headers import CallRules
from tenuto._features.jobs.names import EXPIRED
from tenuto._worker.attempt import Attempt

_TIMEOUTS = {
    "schedule_to_start_timeout": TimeoutType.SCHEDULE_TO_START,
    "schedule_to_close_timeout": TimeoutType.SCHEDULE_TO_CLOSE,
}
_NOT_TAKEN = "No worker took the job within its {}."
_USUAL_LATENESS = timedelta(seconds=1)
_LEAST_TIMEOUT = timedelta(milliseconds=1)


def expiry() -> ApplicationError:
    return ApplicationError(
        "The job has expired.",
        type=EXPIRED,
        non_retryable=True,
        category=ApplicationErrorCategory.BENIGN,
    )


def is_an_expiry(error: BaseException) -> bool:
    """True also of a call or an item that has failed for that reason."""
    return any(getattr(each, "type", None) == EXPIRED for each in (error, error.__cause__))


def refusal_of(app: Application, attempt: Attempt) -> ApplicationError | None:
    """The failure for an attempt that has come too late to begin."""
    rules = CallRules.read(attempt.headers)
    if rules.expires_at and app.environment.now() >= rules.expires_at:
        return expiry()
    if rules.begin_by and attempt.start.attempt == 1 and app.environment.now() >= rules.begin_by:
        why = _NOT_TAKEN.format("schedule_to_start_timeout")
        return ApplicationError(why, type="TimeoutError", non_retryable=True)
    return None


def begin_by(options: Options, lateness: timedelta) -> datetime | None:
    """The server's own timeout can't be shortened, since it holds for the retries too."""
    limit: timedelta | None = options.get("schedule_to_start_timeout")
    return workflow.now() + limit - lateness if limit and lateness > _USUAL_LATENESS else None


def missed(options: Options, lateness: timedelta) -> bool:
    """Whether a call that comes that late has no time left."""
    return any(options[name] <= lateness for name in _TIMEOUTS if options.get(name))


def timeout_of(activity: str, options: Options) -> exceptions.ActivityError:
    """The failure that the server would have given a call that had waited in its queue."""
    name = min(filter(options.get, _TIMEOUTS), key=options.__getitem__, default=min(_TIMEOUTS))
    error = exceptions.ActivityError(
        "Activity task timed out",
        scheduled_event_id=0,
        started_event_id=0,
        identity="",
        activity_type=activity,
        activity_id="",
        retry_state=exceptions.RetryState.TIMEOUT,
    )
    error.__cause__ = exceptions.TimeoutError(
        _NOT_TAKEN.format(name),
        type=_TIMEOUTS[name],
        last_heartbeat_details=[],
    )
    return error


def shortened(options: Options, lateness: timedelta, life: timedelta | None) -> Options:
    """The options of a call that comes that late, for a job with that much `life` left."""
    left = {}
    if lateness > _USUAL_LATENESS and (in_all := options.get("schedule_to_close_timeout")):
        left["schedule_to_close_timeout"] = in_all - lateness
    if life is not None:
        left["schedule_to_start_timeout"] = min(
            life, options.get("schedule_to_start_timeout", life)
        )
    return options | {name: max(each, _LEAST_TIMEOUT) for name, each in left.items()}
