"""The SDK's workers for an app's queues."""

from contextlib import AsyncExitStack
from typing import Any

from temporalio import client, worker

from tenuto import _sdk
from tenuto._application import Application
from tenuto._injection.lifetime import Lifetime
from tenuto._worker.interceptor import ActivityInterceptor, WorkflowInterceptor
from tenuto._worker.performer import Performer
from tenuto._worker.supervision import Supervisor
from tenuto._worker.threads import thread_pool
from tenuto._workflow.instance import Runner

# Local activities have slots and threads of their own, so long activities can't starve them.
_LOCAL_SLOTS = 4


class Assembly:
    """Every worker knows every definition. A queue decides where work goes, not what can run."""

    def __init__(self, app: Application) -> None:
        self._app = app
        instances: dict[type, Any] = {}
        self.performers = {
            record.name: Performer(app, record, app.wiring.needs[record.name], instances)
            for record in app.registry.activities
        }

    async def open_resources(self, lifetime: Lifetime) -> None:
        for performer in self.performers.values():
            for dependency in performer.needs:
                await dependency.prepare(lifetime)

    async def build(self, queue: str, stack: AsyncExitStack) -> worker.Worker:
        app, registry = self._app, self._app.registry
        settings = app.settings.for_queue(queue)
        # Poll only for what the queue has: another service may take its other kind of task.
        is_open = queue not in registry.queues or queue in app.settings.queues
        has_workflows = is_open or registry.workflows_on(queue)
        has_activities = is_open or registry.activities_on(queue)

        options = dict(settings.worker_options)
        slots = options.get("max_concurrent_activities") or settings.concurrency
        local_slots = options.get("max_concurrent_local_activities") or min(slots, _LOCAL_SLOTS)
        if "tuner" not in options:
            options |= {
                "max_concurrent_activities": slots,
                "max_concurrent_local_activities": local_slots,
            }
        if "activity_executor" not in options:
            threads = thread_pool(slots + local_slots, queue, app.framework.release_thread)
            options["activity_executor"] = await stack.enter_async_context(threads)

        sdk = app.connection.client
        size_limit = await app.connection.payload_limit()
        given = app.settings.data_converter
        may_shrink = bool(given and (given.payload_codec or given.external_storage))
        built = worker.Worker(
            sdk,
            task_queue=queue,
            workflows=[record.cls for record in registry.workflows] if has_workflows else [],
            activities=[performer.for_sdk() for performer in self.performers.values()],
            plugins=_only_for_workers(app.settings.plugins, client.Plugin),
            interceptors=[
                *_only_for_workers(app.settings.interceptors, client.Interceptor),
                WorkflowInterceptor(registry, None if may_shrink else size_limit),
                ActivityInterceptor(self.performers),
            ],
            **{
                "workflow_runner": app.sandbox,
                "unsandboxed_workflow_runner": Runner(),
                "graceful_shutdown_timeout": settings.graceful_shutdown_timeout,
                "no_remote_activities": not has_activities,
                **options,
            },
        )
        supervisor = Supervisor(sdk.data_converter, size_limit, may_shrink=may_shrink)
        _sdk.wrap_attempts(built, self._hints, supervisor)
        return built

    def _hints(self, name: str, count: int) -> list[Any] | None:
        return self.performers[name].hints(count) if name in self.performers else None


def _only_for_workers(given: tuple[Any, ...], client_kind: type) -> list[Any]:
    """The SDK's worker takes the rest from its client."""
    return [each for each in given if not isinstance(each, client_kind)]
