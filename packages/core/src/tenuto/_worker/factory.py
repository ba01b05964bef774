"""The SDK's workers for an app's queues."""

import functools
import math
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any, ClassVar

from temporalio import client, worker
from temporalio.api.common.v1 import RetryPolicy
from temporalio.exceptions import ApplicationError

from tenuto._app.application import Application
from tenuto._base.generics import Function, Hint, Options
from tenuto._base.settings.model import QueueSettings
from tenuto._base.side_queues import apps_queue
from tenuto._definitions.headers import CallRules
from tenuto._definitions.records import ActivityRecord
from tenuto._injection.lifetime import Lifetime
from tenuto._injection.wiring import Needs
from tenuto._payloads.decoding import read_headers
from tenuto._payloads.storage import note_queries
from tenuto._sdk.activities import Attempts
from tenuto._sdk.bridge import Start
from tenuto._sdk.workflows import Activations
from tenuto._worker.attempt import Attempt
from tenuto._worker.detached import Detached
from tenuto._worker.errands import Errands
from tenuto._worker.feature import Host, Workers, features_of, own_workflows
from tenuto._worker.interceptor import ActivityInterceptor, WorkflowInterceptor
from tenuto._worker.monitor import AttemptMonitor
from tenuto._worker.nexus import NexusInterceptor
from tenuto._worker.overdue import Slots
from tenuto._worker.plugins import AdoptingPlugin
from tenuto._worker.processes.pool import Children, ProcessRunner
from tenuto._worker.reporting import report_failure
from tenuto._worker.runner import ActivityRunner, Runners
from tenuto._worker.threads import thread_pool
from tenuto._workflow.instance import PAYLOAD_LIMIT, Runner, report_stuck
from tenuto._workflow.run_state import ERRANDS, IS_VERSIONED

# Local activities have slots and threads of their own, so long activities can't starve them.
_LOCAL_SLOTS = 4
_SDKS_WORKFLOW_SLOTS = 100
_SIZES_OF_POOLS = {
    f"max_concurrent_{each}"
    for each in ("activities", "local_activities", "workflow_tasks", "nexus_tasks")
}
# The others are about the app's own definitions, such as their versions.
_OPTIONS_FOR_FEATURES = {
    "debug_mode",
    "identity",
    "max_cached_workflows",
    "max_concurrent_workflow_tasks",
    "max_concurrent_workflow_task_polls",
    "on_fatal_error",
    "sticky_queue_schedule_to_start_timeout",
    "workflow_task_poller_behavior",
}


class WorkerFactory:
    """Every worker knows every definition. A queue decides where work goes, not what can run."""

    workflow_runner_class = Runner
    uses_processes = True
    fixed_options: ClassVar[Options] = {}
    """The worker options that stand over the app's."""

    def __init__(self, app: Application) -> None:
        self.app = app
        self.children = Children()
        self.slots: list[Slots] = []
        self.instances: dict[type, object] = {}
        self.runners = {
            record.name: self.activity_runner(record, app.wiring.needs.get(record.name, Needs()))
            for record in self.activities()
        }

    def activity_runner(self, record: ActivityRecord, needs: Needs) -> ActivityRunner:
        if record.behaviour.process:
            return ProcessRunner(self.app, record, self.children)
        return ActivityRunner(self.app, record, needs, self.instances)

    def report_failure(self, attempt: Attempt, error: BaseException) -> None:
        report_failure(attempt, error)

    def adjust_retries(self, policy: RetryPolicy) -> None:
        """Change the retry policy of a call whose attempts the server doesn't count."""

    def given_to_workflows(self) -> dict[str, object]:
        return {}

    def activities(self) -> Sequence[ActivityRecord]:
        return self.app.registry.activities

    def own_workflows(self) -> list[type]:
        return own_workflows(self.app)

    def own_activities(self) -> list[Function]:
        return []

    def last_interceptors(self) -> list[worker.Interceptor]:
        return []

    def takes_everything(self, queue: str) -> bool:
        """Whether to poll for all kinds of task. Otherwise another service may take the rest."""
        return queue not in self.app.registry.queues or queue in self.app.settings.queues

    def defaults(self, settings: QueueSettings) -> Options:
        return {"graceful_shutdown_timeout": settings.graceful_shutdown_timeout}

    async def open_resources(self, lifetime: Lifetime) -> None:
        for runner in self.runners.values():
            await runner.prepare(lifetime)

    async def build(self, queue: str, workers: Workers, stack: AsyncExitStack) -> worker.Worker:
        registry, settings = self.app.registry, self.app.settings.for_queue(queue)
        takes_everything, services = self.takes_everything(queue), registry.services_on(queue)
        # An operation starts its workflow on its own queue, unless it names another.
        has_workflows = takes_everything or registry.workflows_on(queue) or services
        workflows = [record.cls for record in registry.workflows]
        if _is_versioned(settings.worker_options):
            workflows += [cls for f in features_of(self.app) for cls in f.versioned_workflows()]
        return await self._build(
            queue,
            settings,
            workers,
            stack,
            services=[each.cls() if each.instance is None else each.instance for each in services],
            workflows=workflows if has_workflows else [],
            no_remote_activities=not (takes_everything or registry.activities_on(queue)),
        )

    async def build_for_features(
        self, side_queue: str, workflows: Sequence[type], workers: Workers, stack: AsyncExitStack
    ) -> worker.Worker:
        """A worker that runs the features' own workflows."""
        settings = self.app.settings.for_queue(apps_queue(side_queue))
        options = {k: v for k, v in settings.worker_options.items() if k in _OPTIONS_FOR_FEATURES}
        return await self._build(
            side_queue,
            settings.model_copy(update={"worker_options": options}),
            workers,
            stack,
            *self.own_activities(),
            runs_the_app=False,
            workflows=workflows,
            activity_task_poller_behavior=worker.PollerBehaviorSimpleMaximum(1),
        )

    async def build_beside(
        self, queue: str, side_queue: str, options: Options, workers: Workers, stack: AsyncExitStack
    ) -> worker.Worker:
        settings = self.app.settings.for_queue(queue).model_copy(update={"worker_options": options})
        return await self._build(side_queue, settings, workers, stack)

    async def _build(
        self,
        queue: str,
        settings: QueueSettings,
        workers: Workers,
        stack: AsyncExitStack,
        *built_in: Function,
        runs_the_app: bool = True,
        services: Sequence[object] = (),
        **defaults: object,
    ) -> worker.Worker:
        app = self.app
        options: Options = self.defaults(settings) | defaults | settings.worker_options
        options |= self.fixed_options
        if app.settings.fairness_key:  # An eager task would pass all that wait in the queue.
            options.setdefault("disable_eager_activity_execution", True)
        options |= self.workflow_runner_class.for_worker(
            options.get("workflow_runner", app.sandbox)
        )
        slots = options.get("max_concurrent_activities") or settings.concurrency
        local_slots = options.get("max_concurrent_local_activities") or min(slots, _LOCAL_SLOTS)
        if "tuner" in options:  # The SDK refuses both.
            options = {k: v for k, v in options.items() if k not in _SIZES_OF_POOLS}
        else:
            options |= {
                "max_concurrent_activities": slots,
                "max_concurrent_local_activities": local_slots,
            }
        if "activity_executor" not in options:
            threads = thread_pool(slots + local_slots, queue, app.framework.release_thread)
            options["activity_executor"] = await stack.enter_async_context(threads)

        if services:
            options["nexus_service_handlers"] = [
                *options.get("nexus_service_handlers", ()),
                *services,
            ]
            threads = thread_pool(slots, f"{queue}-nexus", app.framework.release_thread)
            options.setdefault("nexus_task_executor", await stack.enter_async_context(threads))
        sdk = app.connection.client
        size_limit = await app.connection.payload_limit()
        codec = sdk.data_converter.payload_codec
        may_shrink = bool(getattr(codec, "inner", codec) or sdk.data_converter.external_storage)
        errands = Errands(app)
        given = {
            PAYLOAD_LIMIT: None if may_shrink else size_limit,
            ERRANDS: errands,
            IS_VERSIONED: _is_versioned(options),
        }
        monitor, for_detached = (
            AttemptMonitor(app, size_limit, self.report_failure, may_shrink=may_shrink)
            for _ in range(2)
        )

        def detach(name: str, bytes_to_spare: int) -> Detached:
            if name not in self.runners:
                raise ApplicationError(f"This worker has no activity {name}.", type="NotFoundError")
            for_detached.size_limit = size_limit - bytes_to_spare
            return Detached(self.runners[name], for_detached, sdk, options["activity_executor"])

        host = Host(
            workers, queue, runs_the_app, detach, self.adjust_retries, options["activity_executor"]
        )
        activities = [*built_in, *(a for each in features_of(app) for a in each.activities(host))]
        if runs_the_app:
            activities += [each.for_sdk() for each in self.runners.values()]
        runners, plugins = dict(self.runners), only_for_workers(app.settings.plugins, client.Plugin)
        if app.settings.plugins:
            make_runner = functools.partial(self.activity_runner, needs=Needs())
            plugins.append(AdoptingPlugin(activities, runners, make_runner))
        built = worker.Worker(
            sdk,
            task_queue=queue,
            activities=activities,
            plugins=plugins,
            interceptors=[
                *only_for_workers(app.settings.interceptors, client.Interceptor),
                WorkflowInterceptor(app, self.given_to_workflows() | given),
                ActivityInterceptor(app, runners),
                NexusInterceptor(app),
                *self.last_interceptors(),
            ],
            **options,
        )
        attempts = Attempts(
            built, functools.partial(self._hints, runners), monitor, monitor.is_held
        )
        # The retries of a blocked workflow's task keep coming, and can take up a second slot.
        for_workflows = min(
            math.ceil((options.get("max_concurrent_workflow_tasks") or _SDKS_WORKFLOW_SLOTS) / 2),
            options.get("max_cached_workflows") or sys.maxsize,
        )
        self.slots.append(
            Slots(
                attempts,
                monitor,
                for_detached,
                slots,
                local_slots,
                Activations(built, note_queries, errands.run, report_stuck),
                for_workflows,
            )
        )
        return built

    async def _hints(self, runners: Runners, start: Start) -> list[Hint] | None:
        if start.activity_type not in runners:
            return None
        # The SDK decrypts the headers only after it has read the arguments.
        sdk, wanted = self.app.connection.client, (CallRules.KEY,)
        headers = await read_headers(sdk, start.header_fields, wanted)
        return runners[start.activity_type].hints(len(start.input), headers)


def _is_versioned(options: Options) -> bool:
    return bool((config := options.get("deployment_config")) and config.use_worker_versioning)


def only_for_workers(given: tuple[Any, ...], client_kind: type) -> list[Any]:
    """The SDK's worker takes the rest from its client."""
    return [each for each in given if not isinstance(each, client_kind)]
