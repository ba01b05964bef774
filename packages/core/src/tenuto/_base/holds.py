"""The note that a worker leaves on a call of a paused activity, as the reason of its pause."""

import json
from typing import NamedTuple, Self

from temporalio.api.workflow.v1 import PendingActivityInfo

PAUSED = "tenuto.Paused"
"""The type of the failure with which a worker hands such a call's attempt back."""
_MARK = "tenuto-hold-v1 "


class Hold(NamedTuple):
    activity: str
    attempt: int
    """The number of the attempt that was handed back."""
    max_attempts: int

    def as_reason(self) -> str:
        return _MARK + json.dumps(self)

    @classmethod
    def of(cls, pending: PendingActivityInfo) -> Self | None:
        reason = pending.pause_info.manual.reason
        return cls(*json.loads(reason.removeprefix(_MARK))) if reason.startswith(_MARK) else None
