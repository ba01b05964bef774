"""HTTP statuses for errors. A caller sees a refusal's text, but no stack trace or payload."""

import logging

from temporalio.client import WorkflowUpdateFailedError
from temporalio.exceptions import ActivityAlreadyStartedError, WorkflowAlreadyStartedError

from tenuto._base.errors import (
    PayloadTooLargeError,
    UnavailableError,
    WaitTimeoutError,
    WorkflowNotFoundError,
)
from tenuto._base.refusals import Refusal, WorkflowRefusedError
from tenuto._http.replies import Reply

logger = logging.getLogger("tenuto.http")

STATUSES: dict[type[Exception], tuple[int, str]] = {
    WorkflowNotFoundError: (404, "There is no such workflow, or it has closed."),
    WorkflowAlreadyStartedError: (409, "This work has already been started."),
    ActivityAlreadyStartedError: (409, "This work has already been started."),
    PayloadTooLargeError: (413, "The request is too large."),
    Refusal: (422, "The request was refused."),
    WorkflowRefusedError: (422, "The request was refused."),
    WorkflowUpdateFailedError: (422, "The change was rejected."),
    UnavailableError: (503, "The service is unavailable. The request may have taken effect."),
    WaitTimeoutError: (504, "No answer came in time. The work goes on."),
}


def reply_to(error: Exception) -> Reply | None:
    for kind, (status, detail) in STATUSES.items():
        if isinstance(error, kind):
            detail = Refusal.reason_of(error) or detail
            if status >= 500:
                logger.error("Answering %d: %s", status, error)
            return Reply.problem(status, detail, {"Retry-After": "5"} if status == 503 else None)
    return None
