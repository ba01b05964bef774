"""`in_tests="inline"`: a job's attempts and its ending, on the spot."""

import contextvars
import dataclasses
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.testing import ActivityEnvironment

from tenuto._app.application import Application, current_app
from tenuto._base.clocks import monotonic
from tenuto._base.errors import ConfigurationError
from tenuto._base.problems import refuse_errors
from tenuto._definitions.headers import CallRules
from tenuto._definitions.options import sdk_options
from tenuto._definitions.records import ActivityRecord
from tenuto._features.in_tests.callers_thread import CallersThread
from tenuto._features.in_tests.hurrying import MOST_ATTEMPTS, hurry
from tenuto._features.jobs.deadlines import expiry
from tenuto._features.jobs.endings import Ending, Took, logger, outcome_of
from tenuto._features.jobs.hooks import hooks_with
from tenuto._features.jobs.job import Hooks, JobState
from tenuto._features.jobs.listeners import Listeners
from tenuto._features.jobs.names import ENDING, ending_id, job_type
from tenuto._features.jobs.own_activities import ended_job
from tenuto._features.jobs.sent import SentJob
from tenuto._features.maps.headers import Items, Many
from tenuto._features.maps.item_calls import ItemCall, MapCalls
from tenuto._features.maps.items import OWN_MAP, failed, is_failure, value_of
from tenuto._injection.lifetime import Lifetime
from tenuto._payloads.context.values import fixed_context, from_headers
from tenuto._payloads.limits import DEFAULT_LIMIT
from tenuto._payloads.packing import Item, packed
from tenuto._worker.detached import Detached
from tenuto._worker.failures import StandInError
from tenuto._worker.monitor import AttemptMonitor
from tenuto._worker.reporting import report_failure
from tenuto._worker.runner import ActivityRunner


class InlineJob:
    """Call its methods where the test's database connection is."""

    def __init__(self, app: Application, name: str, id: str, job: SentJob) -> None:
        record = app.registry.activities_by_name.get(name)
        if record is None:
            raise ConfigurationError(f"{name} is remote, so it can't run inline. Use the test kit.")
        refuse_errors(app.wiring.problems)
        self._app, self._record, self._job, self._plan = app, record, job, job.plan
        self._converter = job.sdk.data_converter.payload_converter
        self._within = dataclasses.replace(
            ActivityEnvironment.default_info(),
            workflow_type=job_type(name),
            workflow_id=id,
            workflow_run_id=str(uuid.uuid4()),
        )
        self._took = Took()
        self.error: BaseException | None = None

    @property
    def state(self) -> JobState:
        return outcome_of(self.error)[0]

    def run(self) -> list[Payload]:
        """Return the outcome of each item."""
        plan, record, job, began = self._plan, self._record, self._job, monotonic()
        many = plan.many or Many(1, len(job.args), 1, 1, return_exceptions=False)
        items = Items(
            str(record.name), plan.over(sdk_options(record.options)), plan.rules, many, OWN_MAP
        )
        if self._expires_while_it_waits():
            self.error = expiry()
            return []
        outcomes, attempts = self._call(record, items, job.items, numbers_them=bool(plan.many))
        if outcomes and is_failure(outcomes[-1]) and not many.return_exceptions:
            error = value_of(outcomes[-1], None, self._converter)
            self.error = error if isinstance(error, BaseException) else None
        attempts -= self.state is JobState.EXPIRED  # That one was refused.
        self._took = Took(1 if plan.many else attempts, monotonic() - began)
        return outcomes

    def end(self) -> None:
        app, plan, info = self._app, self._plan, self._within
        ending = Ending(
            str(info.workflow_id),
            str(info.workflow_run_id),
            str(self._record.present_name),
            *outcome_of(self.error),
            age=self._took.seconds,
            took=self._took,
            parameters=plan.rules.parameters,
        )
        ending.log()
        values = ending.as_value(), RawValue(packed([] if plan.many else self._job.args))
        for hooks in hooks_with("ended", app).values():
            contextvars.Context().run(self._tell, hooks, values)
        call = Listeners.of(app).on_failure(self._record, plan)
        if call and ending.state is JobState.FAILED:
            one = Many(1, len(values), 1, 1, return_exceptions=False)
            items = Items(
                call.activity, call.options, CallRules(is_about_a_job=True), one, "failure"
            )
            record = app.registry.activities_by_name[call.activity]
            self._call(record, items, [[each.payload for each in values]], numbers_them=False)

    def _expires_while_it_waits(self) -> bool:
        plan, now = self._plan, self._app.environment.now()
        quiet = min(plan.debounce or timedelta(0), plan.max_wait or timedelta.max)
        due = plan.start_at or now + (plan.start_delay or quiet)
        return bool(plan.rules.expires_at and plan.rules.expires_at <= max(due, now))

    def _tell(self, hooks: Hooks, values: tuple[RawValue, RawValue]) -> None:
        current_app.set(self._app)
        for _ in range(MOST_ATTEMPTS):
            try:
                with (
                    self._as_under_test(),
                    fixed_context(from_headers(self._job.headers)),
                    self._app.framework.attempt_scope(),
                ):
                    hooks.ended(ended_job(self._app, *values, self._converter))
                return
            except AssertionError:
                raise
            except Exception:
                logger.exception("The hook %s.ended has failed", type(hooks).__qualname__)

    @contextmanager
    def _as_under_test(self) -> Iterator[None]:
        app = self._app
        with ExitStack() as stack:
            stack.callback(setattr, app, "framework", app.framework)
            app.framework = stack.enter_context(app.framework.under_test())
            yield

    def _call(
        self, record: ActivityRecord, items: Items, rows: Sequence[Item], *, numbers_them: bool
    ) -> tuple[list[Payload], int]:
        """Return the outcomes, and the number of the last item's attempts."""
        app, name, thread = self._app, items.activity, CallersThread()
        within = self._within
        if items.rules.is_about_a_job:
            id = ending_id(str(within.workflow_id), str(within.workflow_run_id))
            within = dataclasses.replace(within, workflow_type=ENDING, workflow_id=id)
        calls = MapCalls(items, self._job.headers, within)
        hurry(calls.policy)

        async def run_all() -> tuple[list[Payload], int]:
            runner, lifetime = ActivityRunner(app, record, app.wiring.needs[name], {}), Lifetime()
            monitor = AttemptMonitor(app, DEFAULT_LIMIT, report_failure, may_shrink=True)
            detached, outcomes = Detached(runner, monitor, self._job.sdk, thread), []
            tries = 0
            async with lifetime.on_loop:
                await runner.prepare(lifetime)
                for index, item in enumerate(rows):
                    outcome = await _attempts(detached, call := calls.of(item, index))
                    tries = call.tries
                    if isinstance(outcome, Exception):
                        outcome = failed(
                            outcome, name, index if numbers_them else None, self._converter
                        )
                    outcomes.append(outcome)
                    if is_failure(outcome) and not items.many.return_exceptions:
                        break
            return outcomes, tries

        with self._as_under_test():
            return thread.serve(run_all())


async def _attempts(detached: Detached, call: ItemCall) -> Payload | Exception:
    failure: Exception = TimeoutError(f"{detached.runner.record.name} has run out of time.")
    while attempt := call.next_attempt():
        try:
            return await detached.run(*attempt)
        except Exception as error:
            original = error.original if isinstance(error, StandInError) else error
            if isinstance(original, AssertionError):
                raise original from original.__cause__
            failure = error
        if call.pause_after(attempt[0], failure) is None:
            break
    return failure
