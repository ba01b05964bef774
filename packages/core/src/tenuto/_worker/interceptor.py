"""Where Tenuto joins the SDK's chain of worker interceptors, after the app's own."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from temporalio import activity, worker
from temporalio.exceptions import ApplicationError

from tenuto._context.values import adopt_context
from tenuto._definitions.registry import Registry
from tenuto._errors import PayloadTooLargeError
from tenuto._worker.attempt import current_attempt
from tenuto._worker.heartbeats import Heartbeats
from tenuto._worker.performer import Performer
from tenuto._workflow.instance import PAYLOAD_LIMIT
from tenuto._workflow.outbound import Inbound, Routes
from tenuto._workflow.pinning import FIND


class WorkflowInterceptor(worker.Interceptor):
    """All that a replay needs too."""

    def __init__(self, registry: Registry, payload_limit: int | None = None) -> None:
        self._payload_limit = payload_limit
        own = {record.name: registry.queue_of(record) for record in registry.activities}
        remote = {
            record.name: record.queue for record in registry.remote_activities if record.queue
        }
        queues = set(own.values())
        usual = (
            registry.default_queue if registry.default_queue in queues else min(queues, default="")
        )
        self._routes = Routes(
            workflows={record.name: registry.queue_of(record) for record in registry.workflows},
            activities={FIND: usual, **remote, **own},
            own_activities=own,
            databases={
                record.name: record.behaviour.using
                for record in registry.activities
                if record.behaviour.transactional
            },
        )

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[Inbound]:
        input.unsafe_extern_functions[PAYLOAD_LIMIT] = lambda: self._payload_limit
        return Inbound.routing(self._routes)


class ActivityInterceptor(worker.Interceptor):
    def __init__(self, performers: Mapping[str | None, Performer]) -> None:
        self._performers = performers

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _ActivityInbound(next, self._performers)


class _ActivityInbound(worker.ActivityInboundInterceptor):
    def __init__(
        self, next: worker.ActivityInboundInterceptor, performers: Mapping[str | None, Performer]
    ) -> None:
        super().__init__(next)
        self._performers = performers

    def init(self, outbound: worker.ActivityOutboundInterceptor) -> None:
        self._heartbeats = Heartbeats(outbound, current_attempt.get())
        super().init(self._heartbeats)

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        adopt_context(input.headers)
        name = activity.info().activity_type
        performer = self._performers.get(name) or self._performers.get(None)
        if performer is None:  # A plugin's own.
            return await self.next.execute_activity(input)
        record = performer.record
        final: tuple[type[BaseException], ...] = (
            PayloadTooLargeError,
            *record.behaviour.non_retryable,
        )
        with self._heartbeats.automatic() if record.behaviour.auto_heartbeat else nullcontext():
            try:
                await performer.fence_earlier_calls()
                if record.declared.is_async:
                    return await self.next.execute_activity(input)
                return await performer.around_thread(lambda: self.next.execute_activity(input))
            except final as error:
                raise _final(error) from error.__cause__


def _final(error: BaseException) -> ApplicationError:
    final = ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
    if isinstance(error, ApplicationError):
        final = ApplicationError(
            error.message, *error.details, type=error.type or final.type, non_retryable=True
        )
    return final.with_traceback(error.__traceback__)
