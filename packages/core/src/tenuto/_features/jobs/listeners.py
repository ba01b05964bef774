"""Who hears of a job's end: the app's hooks, and the job's `on_failure`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

from tenuto._app.application import Application
from tenuto._base.problems import Problem
from tenuto._base.refusals import Refusal
from tenuto._definitions.activities import spec_of
from tenuto._definitions.options import has_timeout, sdk_options
from tenuto._definitions.records import ActivityRecord
from tenuto._definitions.registry import Registry
from tenuto._features.jobs.hooks import hooks_with
from tenuto._features.jobs.plan import FailureCall, JobPlan
from tenuto._features.maps.headers import StoredOptions


@dataclass(frozen=True)
class Listeners:
    hooks: Sequence[str]
    registry: Registry
    keep_failed_jobs: timedelta

    @classmethod
    def of(cls, app: Application) -> Self:
        return cls(tuple(hooks_with("ended", app)), app.registry, app.settings.keep_failed_jobs)

    def kept_for(self, error: BaseException | None) -> timedelta | None:
        """How long to keep a job that has failed with that error. A refusal is an answer."""
        return (self.keep_failed_jobs or None) if Refusal.reason_of(error) is None else None

    def on_failure(self, record: ActivityRecord, plan: JobPlan) -> FailureCall | None:
        declared = None if "on_failure" in plan.cleared else record.options.get("on_failure")
        return plan.on_failure or call_of(self.registry, declared)


def call_of(registry: Registry, on_failure: Any) -> FailureCall | None:
    if on_failure is None:
        return None
    options = spec_of(on_failure).options(registry.activity_defaults)
    semaphore = JobPlan().with_terms(options, None).semaphore
    return FailureCall(spec_of(on_failure).name, StoredOptions.of(sdk_options(options)), semaphore)


def check_listeners(app: Application) -> Iterator[Problem]:
    hooks_with("ended", app)
    for record in app.registry.declared.values():
        if why := why_it_cannot_follow(app.registry, record.options.get("on_failure")):
            yield Problem("E020", f"The on_failure of {record.where} {why}")


def why_it_cannot_follow(registry: Registry, on_failure: Any) -> str | None:
    if on_failure is None:
        return None
    spec = spec_of(on_failure)
    if spec.name not in registry.activities_by_name:
        return f"is {spec.name}, which no worker of this app runs. Add its module to the modules."
    if not has_timeout(spec.options(registry.activity_defaults)):
        return "needs a start_to_close_timeout."
    try:
        spec.signature.positions(*spec.signature.split([None]))
    except TypeError:
        return f"must take one argument, the tenuto.Job, and is {spec.signature}."
    return None
