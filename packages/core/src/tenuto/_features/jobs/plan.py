"""The header that tells a job's workflow when and how to run its activity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from tenuto._definitions.headers import CallRules, Header
from tenuto._features.maps.headers import Many, StoredOptions


@dataclass(frozen=True)
class JobPlan(Header):
    """A job's timing and options. What it leaves out is as the activity declares when it runs."""

    KEY = "tenuto-job-v1"

    options: StoredOptions = field(default=StoredOptions())
    rules: CallRules = field(default=CallRules())
    cleared: Sequence[str] = ()
    """Declared options that this call has set to None."""
    start_delay: timedelta | None = None
    start_at: datetime | None = None
    debounce: timedelta | None = None
    max_wait: timedelta | None = None
    calls: tuple[datetime, datetime] | None = None
    """The first and the last of those that an earlier run has left to this one."""
    semaphore: tuple[str, int] | None = None
    many: Many | None = None
    parts_token: str | None = None
    """Marks the signals that bring the items that didn't fit in its start."""

    activity: str | None = None
    """That of a debounced call, which the server signals to whatever run has its id."""

    call_id: str | None = None
    """What tells a debounced call from a repeat of itself."""
    served: Sequence[str] = ()
    """The latest `call_id`s that earlier runs have had."""

    def takes(self, call: "JobPlan", activity: str | None) -> bool:
        """Whether a debounced call is for the job of that activity that has this plan."""
        return call.activity is None or (call.activity == activity and not self.many)

    def over(self, declared: Mapping[str, Any]) -> StoredOptions:
        """The options of its activity's call."""
        kept = {name: value for name, value in declared.items() if name not in self.cleared}
        return StoredOptions.of(kept | self.options.given())
