"""What became of one try to send a row."""

import logging
from dataclasses import dataclass

from temporalio.service import RPCError
from temporalio.service import RPCStatusCode as Status

from tenuto._app.rpc_errors import (
    is_gone,
    is_of_the_namespace,
    is_too_large,
    lacks_standalone_activities,
)
from tenuto._base.errors import ConfigurationError, PayloadTooLargeError
from tenuto._features.outbox.table import FAILED, MISSED, STANDALONE, WAITING, Row

logger = logging.getLogger("tenuto.outbox")

_NEVER_SUCCEEDS = (Status.INVALID_ARGUMENT, Status.FAILED_PRECONDITION, Status.NOT_FOUND)


@dataclass(frozen=True)
class Outcome:
    state: str | None
    """The row's next state, or None when it has been delivered."""
    reason: str = ""
    is_outage: bool = False


DELIVERED = Outcome(None)
MOVED_ON = Outcome(WAITING, "Its run closed before it arrived.")
NOT_STARTED = Outcome(WAITING, "It waits for its workflow to start.")
SIGNAL_GOES_FIRST = Outcome(WAITING, "Its workflow has started, so an earlier signal goes first.")
LEASE_RAN_OUT = Outcome(WAITING, "Its relay was too slow to send it within its lease.")


def outcome_of(error: Exception, row: Row) -> Outcome:
    if isinstance(error, RPCError):
        return _of_the_servers_answer(error, row)
    if isinstance(error, PayloadTooLargeError):
        return Outcome(FAILED, str(error))
    if isinstance(error, OSError | ConfigurationError):  # A timeout, or no way to connect.
        return Outcome(WAITING, str(error) or "no answer in time", is_outage=True)
    logger.error("The relay has met a bug while sending request %d.", row.id, exc_info=error)
    return Outcome(FAILED, f"The relay met a bug, whose traceback is in its log: {error!r}.")


def _of_the_servers_answer(error: RPCError, row: Row) -> Outcome:
    if is_gone(error) and row.kind == "delete-schedule":
        return DELIVERED
    if is_gone(error) and row.kind == "patch-schedule":
        return Outcome(MISSED, "No schedule has its id.")
    if error.status is Status.ALREADY_EXISTS and row.kind == STANDALONE:
        return Outcome(MISSED, f"Its id is taken by another job: {error.message}")
    if error.status is Status.ALREADY_EXISTS:
        return Outcome(FAILED, f"Its id is taken by another run: {error.message}")
    if "limit for signal events" in error.message:  # Older servers give it an outage's status.
        return Outcome(
            FAILED,
            f"Its run has had all the signals that the server allows ({error.message}). "
            "Retry it once the workflow has continued as new.",
        )
    is_refused = error.status in _NEVER_SUCCEEDS and not is_of_the_namespace(error)
    if is_refused or is_too_large(error) or lacks_standalone_activities(error):
        return Outcome(FAILED, f"The server refused it: {error.message}")
    return Outcome(WAITING, error.message, is_outage=True)
