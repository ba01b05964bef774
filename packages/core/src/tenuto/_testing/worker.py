"""The app's real worker, with mocks, and with its failures brought to the test."""

import inspect
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from unittest.mock import MagicMock, create_autospec

from temporalio.bridge.proto.activity_task import Start
from temporalio.exceptions import FailureError

from tenuto._definitions.records import ActivityRecord
from tenuto._errors import ConfigurationError
from tenuto._payloads.arguments import why_not
from tenuto._settings.model import QueueSettings
from tenuto._testing.scene import Scene
from tenuto._testing.skipping import Runner
from tenuto._worker.assembly import Assembly
from tenuto._worker.attempt import current_attempt
from tenuto._worker.performer import Performer
from tenuto._worker.supervision import Supervisor

_ENTERED, _MOCKED = "entered", "mocked"


def make_mock(record: ActivityRecord, options: dict[str, Any]) -> MagicMock:
    """It takes the arguments that travel, and no injected ones."""

    class Stand:
        def __call__(self) -> None: ...

    sent = record.signature.sent
    itself = inspect.Parameter("_self", inspect.Parameter.POSITIONAL_ONLY)
    Stand.__call__.__signature__ = sent.replace(parameters=[itself, *sent.parameters.values()])  # type: ignore[attr-defined]
    options.setdefault("return_value", None)
    mock: MagicMock = create_autospec(Stand(), **options)
    return mock


class _Performer(Performer):
    async def around_thread(self, run: Any) -> Any:
        return await (
            run() if self.record.name in Scene.current.mocks else super().around_thread(run)
        )

    def _run(self, args: Sequence[Any]) -> Any:
        return self._checked(self._call_mock(args)) if self._is_mocked() else super()._run(args)

    async def _run_async(self, args: Sequence[Any]) -> Any:
        if not self._is_mocked():
            return await super()._run_async(args)
        result = self._call_mock(args)
        return self._checked(await result if inspect.isawaitable(result) else result)

    def _is_mocked(self) -> bool:
        current_attempt.get().lifetime.values[_ENTERED] = True
        is_mocked = self.record.name in Scene.current.mocks
        if self.record.behaviour.remote and not is_mocked:
            name = self.record.function.__name__
            raise ConfigurationError(f"{name} is remote, so it needs temporal_env.mock({name}).")
        return is_mocked

    def _call_mock(self, args: Sequence[Any]) -> Any:
        self.record.signature.positions(args, {})
        current_attempt.get().lifetime.values[_MOCKED] = True
        return Scene.current.mocks[self.record.name](*args)

    def _checked(self, result: Any) -> Any:
        current_attempt.get().lifetime.values[_MOCKED] = False
        returns = self.record.signature.returns
        if returns and (reason := why_not(result, returns, self._app.converter)):
            raise TypeError(
                f"The mock of {self.record.name} must return {inspect.formatannotation(returns)}, "
                f"and returned {result!r} ({reason}). Give it a return_value."
            )
        return result


class _Supervisor(Supervisor):
    def report(self, start: Start, error: BaseException) -> None:
        scene, marks = Scene.current, current_attempt.get().lifetime.values
        is_meant = marks.get(_MOCKED) or isinstance(error, (FailureError, *scene.expected))
        if isinstance(error, AssertionError) or not (is_meant and _ENTERED in marks):
            scene.fail(error)
        else:
            super().report(start, error)


class TestAssembly(Assembly):
    performer_class = _Performer
    supervisor_class = _Supervisor
    runner_class = Runner

    def activities(self) -> Sequence[ActivityRecord]:
        return [*self.app.registry.remote_activities, *super().activities()]

    def takes_everything(self, queue: str) -> bool:
        return True

    def defaults(self, settings: QueueSettings) -> dict[str, Any]:
        return super().defaults(settings) | {"graceful_shutdown_timeout": timedelta(0)}
