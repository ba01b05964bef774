"""All that the engine knows of a feature. Each part of it is optional."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple, Protocol, cast

from temporalio.api.common.v1 import RetryPolicy
from temporalio.worker import Worker

from tenuto._app.application import Application
from tenuto._app.call_steps import CallStep
from tenuto._base.generics import Function, Options
from tenuto._base.problems import Problem
from tenuto._definitions.binding import Binding
from tenuto._definitions.headers import CallRules
from tenuto._definitions.records import ActivityRecord
from tenuto._definitions.registry import Registry
from tenuto._worker.attempt import Attempt
from tenuto._worker.executors import Executor, Proceed
from tenuto._workflow.run_state import RunState


class Workers(Protocol):
    """The workers of this process."""

    app: Application
    queues: list[str]
    stopping: asyncio.Event

    def start(self, worker: Worker) -> None:
        """Run one more, until they all stop."""

    async def serve_beside(self, queue: str, side_queue: str, options: Options) -> None:
        """Run the app's activities on a side queue too, with those `worker_options`."""

    async def serve_features(self, side_queue: str, workflows: Sequence[type]) -> None:
        """Run those of the features' own workflows on a side queue."""


class Host(NamedTuple):
    """One of the SDK's workers that is being built."""

    workers: Workers
    queue: str
    runs_the_app: bool
    """Whether it has the app's activities. Otherwise it is for the features' own workflows."""
    detach: Callable[[str, int], Any]
    """Gives the `Detached` that runs attempts of the named activity within this worker.

    Their results must leave that many bytes of a payload free.
    """
    adjust_retries: Callable[[RetryPolicy], None]
    threads: concurrent.futures.Executor


class Feature(CallStep):
    run_state: ClassVar[type[RunState] | None] = None
    """Every run of a workflow gets one."""
    wrapping_activities: ClassVar[Sequence[str]] = ()
    """The names of its activities that run the app's own."""

    def check(self, app: Application) -> Iterable[Problem]:
        """What is wrong with the app, found with no network."""
        return ()

    def check_connected(self, app: Application) -> Iterable[Problem]:
        """What `check --connect` adds. It may block."""
        return ()

    async def has_work_for(self, app: Application, queue: str) -> bool:
        """Whether the server will start work for the app of that `task_queue` by itself."""
        return False

    def workflows(self, app: Application) -> Sequence[type]:
        return ()

    def versioned_workflows(self) -> Sequence[type]:
        """Those that a versioned worker runs beside the app's, so that they keep to its build."""
        return ()

    def activities(self, host: Host) -> Sequence[Function]:
        return ()

    def activity_queues(self, registry: Registry) -> Mapping[str, str]:
        """Where a call of one of its activities goes that names no queue."""
        return {}

    def background(self, workers: Workers) -> AbstractAsyncContextManager[object]:
        """Entered before the workers poll, and left after they have stopped."""
        return nullcontext()

    def binding(self, app: Application, record: ActivityRecord, rules: CallRules) -> Binding | None:
        """How to read the values of a call, if they are not the activity's own arguments."""
        return None

    async def around_attempt(self, app: Application, attempt: Attempt, proceed: Proceed) -> object:
        """Surround all of any activity's attempt. A detached one may need `on_the_loop`."""
        return await proceed()

    async def before_scope(self, app: Application, attempt: Attempt) -> None:
        """Act before an attempt of the app's enters its framework's scope, in the same way."""

    async def within_scope(
        self,
        app: Application,
        record: ActivityRecord,
        attempt: Attempt,
        executor: Executor,
        proceed: Proceed,
    ) -> object:
        """Surround an attempt's dependencies and its body, in its executor."""
        return await proceed()


def features_of(app: Application, having: Callable[..., object] | None = None) -> list[Feature]:
    """`having` leaves out those that don't override that method, which would cost each attempt."""
    features = cast("Sequence[Feature]", app.features)
    return [f for f in features if not having or getattr(type(f), having.__name__) is not having]


def own_workflows(app: Application) -> list[type]:
    return [each for feature in features_of(app) for each in feature.workflows(app)]
