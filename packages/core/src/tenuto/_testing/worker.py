"""The app's real worker, with mocks, and with its failures brought to the test."""

from collections.abc import Sequence
from datetime import timedelta
from typing import ClassVar

from temporalio.api.common.v1 import RetryPolicy
from temporalio.exceptions import FailureError
from temporalio.worker import Interceptor

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._base.generics import Function, Options
from tenuto._base.settings.model import QueueSettings
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.records import ActivityRecord
from tenuto._features.in_tests.hurrying import hurry
from tenuto._features.jobs.names import ENDED, RUN_BATCH
from tenuto._features.maps.items import BATCH
from tenuto._injection.wiring import Needs
from tenuto._testing.other_services import MockedWorkflow, OtherServices, is_a_mocks, mock_caller
from tenuto._testing.skipping import STATE, Runner
from tenuto._testing.state import KitState
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Executor, Proceed
from tenuto._worker.factory import WorkerFactory
from tenuto._worker.failures import StandInError
from tenuto._worker.runner import ActivityRunner, InnerStep, OuterStep
from tenuto._worker.verdicts import retried_classes

_ENTERED, _MOCKED, _HAS_RULES = "entered", "mocked", "has retry_on"


class _Runner(ActivityRunner):
    """Runs an activity's mock in place of its scope, transaction, dependencies and body."""

    state: KitState

    @property
    def _is_mocked(self) -> bool:
        return ("activity", self.record.name) in self.state.mocks

    def outer_steps(self) -> Sequence[OuterStep]:
        skipped = (self.prepare_features, self.open_async_dependencies) * self._is_mocked
        return [step for step in super().outer_steps() if step not in skipped]

    def inner_steps(self) -> Sequence[InnerStep]:
        return self.note_entry, *(() if self._is_mocked else super().inner_steps())

    async def note_entry(self, attempt: Attempt, executor: Executor, proceed: Proceed) -> object:
        attempt.lifetime.values[_ENTERED] = True
        attempt.lifetime.values[_HAS_RULES] = (
            retried_classes(attempt, self.record.options) is not None
        )
        if self.record.behaviour.remote and not self._is_mocked:
            name = self.record.function.__name__
            raise ConfigurationError(f"{name} is remote, so it needs temporal_env.mock({name}).")
        return await proceed()

    async def call_body(self, attempt: Attempt, executor: Executor) -> object:
        if not self._is_mocked:
            return await super().call_body(attempt, executor)
        args, named = self.binding_of(attempt).call(attempt.values)
        Arguments.of_call(self.record.signature, args, named)
        attempt.lifetime.values[_MOCKED] = True
        mocked = self.state.mocks["activity", self.record.name]
        result = await executor.call_body(lambda: mocked.mock(*args, **named))
        attempt.lifetime.values[_MOCKED] = False
        return mocked.check(result, self._app.converter)


class KitWorkerFactory(WorkerFactory):
    workflow_runner_class = Runner
    uses_processes = False  # A child would see neither the test's mocks nor its transaction.
    fixed_options: ClassVar[Options] = {"deployment_config": None}  # No build is current in a test.

    def __init__(self, app: Application, state: KitState) -> None:
        self._state = state
        super().__init__(app)

    def activity_runner(self, record: ActivityRecord, needs: Needs) -> ActivityRunner:
        runner = _Runner(self.app, record, needs, self.instances)
        runner.state = self._state
        return runner

    def report_failure(self, attempt: Attempt, error: BaseException) -> None:
        marks = attempt.lifetime.values
        if is_a_mocks(attempt.start.activity_type):
            marks[_ENTERED] = marks[_MOCKED] = True
        original = error.original if isinstance(error, StandInError) else error
        is_bug = isinstance(original, AssertionError | SystemExit) or attempt.has_unsendable_result
        is_declared = marks.get(_MOCKED) or marks.get(_HAS_RULES)
        is_meant = is_declared or isinstance(error, (FailureError, *self._state.expected))
        has_entered = _ENTERED in marks or attempt.start.activity_type in (BATCH, RUN_BATCH, ENDED)
        if is_bug or not (is_meant and has_entered):
            self._state.fail(original if isinstance(original, Exception) else error)
        else:
            super().report_failure(attempt, error)

    def adjust_retries(self, policy: RetryPolicy) -> None:
        hurry(policy)

    def given_to_workflows(self) -> dict[str, object]:
        return {STATE: self._state}

    def activities(self) -> Sequence[ActivityRecord]:
        return [*self.app.registry.remote_activities, *super().activities()]

    def own_workflows(self) -> list[type]:
        return [*super().own_workflows(), MockedWorkflow]

    def own_activities(self) -> list[Function]:
        return [mock_caller(self._state, self.app.converter)]

    def last_interceptors(self) -> list[Interceptor]:
        return [OtherServices(self._state)]

    def takes_everything(self, queue: str) -> bool:
        return True

    def defaults(self, settings: QueueSettings) -> Options:
        return super().defaults(settings) | {"graceful_shutdown_timeout": timedelta(0)}
