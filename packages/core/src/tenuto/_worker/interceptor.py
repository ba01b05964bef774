"""Where Tenuto joins the SDK's chain of worker interceptors, after the app's own."""

from collections.abc import Mapping

from temporalio import activity, worker

from tenuto._app.application import Application, current_app
from tenuto._payloads.context.values import adopt_context
from tenuto._worker.attempt import current_attempt
from tenuto._worker.feature import features_of
from tenuto._worker.heartbeats import NotingHeartbeats
from tenuto._worker.nexus import nexus_context
from tenuto._worker.runner import Runners
from tenuto._workflow.outbound import Inbound, Routes
from tenuto._workflow.run_state import RUN_STATES
from tenuto._workflow.sent_values import SentValues


class WorkflowInterceptor(worker.Interceptor):
    """All that a replay needs too."""

    def __init__(self, app: Application, given: Mapping[str, object] | None = None) -> None:
        """`given` is what workflow instances can ask for inside the sandbox, by name."""
        registry, features = app.registry, features_of(app)
        run_states = [each.run_state for each in features if each.run_state]
        self._given = {RUN_STATES: run_states, **(given or {})}
        own = {record.name: registry.queue_of(record) for record in registry.activities}
        remote = {
            record.name: record.queue for record in registry.remote_activities if record.queue
        }
        built_in: dict[str | None, str] = {
            name: q for each in features for name, q in each.activity_queues(registry).items()
        }
        self._routes = Routes(
            workflows={record.name: registry.queue_of(record) for record in registry.workflows},
            activities={**built_in, **remote, **own},
            own_activities={*own, *(name for f in features for name in f.wrapping_activities)},
            sent=SentValues(registry),
            run_states=run_states,
            registry=registry,
            fairness_key=app.settings.fairness_key,
            searchable_context=app.settings.searchable_context,
            nexus_context=nexus_context(app),
        )

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[Inbound]:
        for name, value in self._given.items():
            input.unsafe_extern_functions[name] = lambda value=value: value
        return Inbound.routing(self._routes)


class ActivityInterceptor(worker.Interceptor):
    def __init__(self, app: Application, runners: Runners) -> None:
        self._app, self._runners = app, runners

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _ActivityInbound(next, self._app, self._runners)


class _ActivityInbound(worker.ActivityInboundInterceptor):
    def __init__(
        self, next: worker.ActivityInboundInterceptor, app: Application, runners: Runners
    ) -> None:
        super().__init__(next)
        self._app, self._runners = app, runners

    def init(self, outbound: worker.ActivityOutboundInterceptor) -> None:
        super().init(NotingHeartbeats(outbound, current_attempt.get()))

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> object:
        name = activity.info().activity_type
        current_attempt.get().headers = input.headers  # As the app's interceptors have left them.
        runner = self._runners.get(name) or self._runners.get(None)
        if runner is None or name.startswith("tenuto."):
            adopt_context(input.headers)
            current_app.set(self._app)
            return await self.next.execute_activity(input)
        return await runner.run_outer(lambda: self.next.execute_activity(input))
