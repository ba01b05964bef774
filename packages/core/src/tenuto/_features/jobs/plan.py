"""The header that tells a job's workflow when and how to run its activity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Self

from tenuto._definitions.headers import CallRules, Header
from tenuto._features.maps.headers import Many, StoredOptions


@dataclass(frozen=True)
class FailureCall:
    """The call of a job's `on_failure`."""

    activity: str
    options: StoredOptions
    semaphore: tuple[str, int] | None = None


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
    expires: timedelta | None = None
    """Counts from the run's start, for a job whose enqueue no caller has seen."""
    on_failure: FailureCall | None = None
    """The call's own, in place of the declared one."""
    is_by_name: bool = False
    """Whether its caller didn't know the declared semaphore and expiry."""
    semaphore: tuple[str, int] | None = None
    many: Many | None = None
    parts_token: str | None = None
    """Marks the signals that bring the items that didn't fit in its start."""

    activity: str | None = None
    """That of a debounced call, which the server signals to whatever run has its id."""
    aliases: Sequence[str] = ()
    """That activity's earlier names."""

    call_id: str | None = None
    """What tells a debounced call from a repeat of itself."""
    called_at: datetime | None = None
    """When a debounced call was made. Its signal has no time that the workflow can see."""
    served: Sequence[str] = ()
    """The latest `call_id`s that earlier runs have had."""

    def takes(self, call: "JobPlan", activity: str | None) -> bool:
        """Whether a debounced call is for the job of that activity that has this plan."""
        return call.activity is None or (
            activity in (call.activity, *call.aliases) and not self.many
        )

    def with_terms(self, options: Mapping[str, Any], now: datetime | None) -> Self:
        """Add the semaphore and the expiry. Without `now`, that counts from the run's start."""
        semaphore, expires = options.get("semaphore"), options.get("expires")
        if now and isinstance(expires, timedelta):
            expires = now + expires
        is_a_time = isinstance(expires, datetime)
        return replace(
            self,
            semaphore=(semaphore.key, semaphore.limit) if semaphore else None,
            expires=None if is_a_time else expires,
            rules=replace(self.rules, expires_at=expires if is_a_time else None),
        )

    def with_declared(self, terms: "JobPlan") -> Self:
        """Complete the plan of a job that was enqueued by name."""
        if "expires" in self.cleared:
            return replace(self, is_by_name=False, semaphore=terms.semaphore)
        rules = replace(self.rules, expires_at=self.rules.expires_at or terms.rules.expires_at)
        return replace(
            self, is_by_name=False, semaphore=terms.semaphore, expires=terms.expires, rules=rules
        )

    def over(self, declared: Mapping[str, Any]) -> StoredOptions:
        """The options of its activity's call."""
        kept = {name: value for name, value in declared.items() if name not in self.cleared}
        return StoredOptions.of(kept | self.options.given())
