"""`tenuto.Refusal`."""

from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

# Stored in histories. No class can have this name, so no other error is taken for a refusal.
_TYPE = "tenuto.Refusal"


class Refusal(ApplicationError):  # noqa: N818
    """A failure that is not retried, and whose text is meant for the end user.

    Raise it in a validator, an update, an activity or a workflow. The HTTP helpers pass its text
    on as `detail`. It is no bug, so it is logged only at the DEBUG level.
    """

    __module__ = "tenuto"

    def __init__(self, reason: str) -> None:
        super().__init__(
            str(reason), type=_TYPE, non_retryable=True, category=ApplicationErrorCategory.BENIGN
        )

    def __str__(self) -> str:
        return self.message

    @staticmethod
    def reason_of(error: BaseException | None) -> str | None:
        """The text of the refusal that made an activity, an update or a workflow fail, or None."""
        while error is not None and not isinstance(error, ApplicationError):
            error = error.__cause__
        return error.message if error is not None and error.type == _TYPE else None


class WorkflowRefusedError(WorkflowFailureError):
    """A workflow's failure by `Refusal`, which a framework can handle apart from other failures."""
