"""What a workflow starts goes to its definition's queue, and carries the context."""

import functools
from collections.abc import Collection, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, cast

from temporalio import worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import Priority, RawValue

from tenuto._base.generics import T
from tenuto._base.options import as_retry_policy
from tenuto._definitions.binding import parameters_of
from tenuto._definitions.headers import CallRules, take_outgoing
from tenuto._definitions.registry import Registry
from tenuto._definitions.workflow_calls import DEFAULTS
from tenuto._payloads.context.fairness import with_fairness
from tenuto._payloads.context.nexus import NexusContext
from tenuto._payloads.context.searchable import of_the_app, with_tags
from tenuto._payloads.context.values import passed_on_context, with_context
from tenuto._sdk.workflows import notes_of_this_run
from tenuto._workflow.blocks import ActivityInput, StepHandle, adjust, open_blocks, track
from tenuto._workflow.received_arguments import RECORDS
from tenuto._workflow.run_state import RunState, StartActivity
from tenuto._workflow.sent_values import SentValues

_QUEUES = "activity_queues"
_Outgoing = ActivityInput | worker.StartChildWorkflowInput | worker.ContinueAsNewInput

signal_headers: ContextVar[Mapping[str, Payload]] = ContextVar("tenuto_signal_headers")
"""The headers of the signal that is being handled."""


@dataclass(frozen=True)
class Routes:
    """Task queues by name. None is the dynamic definition."""

    workflows: Mapping[str | None, str]
    activities: Mapping[str | None, str]
    own_activities: Collection[str | None]
    """The activities that this app's workers can run."""
    run_states: Sequence[type[RunState]]
    sent: SentValues
    registry: Registry
    fairness_key: str | None
    searchable_context: Sequence[str]
    nexus_context: NexusContext


class Inbound(worker.WorkflowInboundInterceptor):
    routes: ClassVar[Routes]

    @classmethod
    def routing(cls, routes: Routes) -> type["Inbound"]:
        return type(cls.__name__, (cls,), {"routes": routes})

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        registry, notes = self.routes.registry, notes_of_this_run()
        notes[DEFAULTS], notes[RECORDS] = registry.activity_defaults, registry.workflows_by_name
        notes[_QUEUES] = self.routes.activities
        super().init(_Outbound(outbound, self.routes))

    async def handle_signal(self, input: worker.HandleSignalInput) -> None:
        signal_headers.set(input.headers)
        await super().handle_signal(input)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> object:
        result = await super().execute_workflow(input)
        return self.routes.sent.result(result, "workflow", workflow.info().workflow_type)

    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> object:
        result = await super().handle_update_handler(input)
        return self.routes.sent.result(
            result, "update", input.update, workflow.info().workflow_type
        )

    async def handle_query(self, input: worker.HandleQueryInput) -> object:
        try:
            answer = await super().handle_query(input)
            return self.routes.sent.result(
                answer, "query", input.query, workflow.info().workflow_type
            )
        except Exception:
            # The caller gets only a message and, under encryption, not even that.
            with workflow.unsafe.sandbox_unrestricted(), workflow.unsafe.imports_passed_through():
                workflow.logger.warning("The query %s failed", input.query, exc_info=True)
            raise


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, routes: Routes) -> None:
        super().__init__(next)
        self._routes = routes

    @property
    def _states(self) -> list[RunState]:
        return [kind.of_this_run() for kind in self._routes.run_states]

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[object]:
        input.task_queue = input.task_queue or _queue(self._routes.activities, input.activity)
        input.priority = self._fair(input.priority)
        self._prepare(input, "activity", input.activity)
        is_own = input.activity in self._routes.own_activities
        return _start_step(
            self._through_the_features(super().start_activity, is_own), input, is_own=is_own
        )

    def start_local_activity(
        self, input: worker.StartLocalActivityInput
    ) -> workflow.ActivityHandle[object]:
        self._prepare(input, "activity", input.activity)
        return _start_step(
            self._through_the_features(super().start_local_activity, True), input, is_own=True
        )

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[object, object]:
        input.task_queue = input.task_queue or _queue(self._routes.workflows, input.workflow)
        self._prepare(input, "workflow", input.workflow)
        input.priority = self._fair(input.priority)
        input.search_attributes = self._searchable(input.search_attributes)
        input.headers = {**self._names(input.workflow, input.task_queue), **input.headers}
        input.retry_policy = as_retry_policy(input.retry_policy)
        for state in self._states:
            state.note_branch()
        child = await super().start_child_workflow(input)
        if input.parent_close_policy is not workflow.ParentClosePolicy.ABANDON:
            track(child)
        return child

    async def start_nexus_operation(
        self, input: worker.StartNexusOperationInput[Any, T]
    ) -> workflow.NexusOperationHandle[T]:
        input.headers = self._routes.nexus_context.add_to(input.headers or {}, passed_on_context())
        return await super().start_nexus_operation(input)

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        if input.workflow and input.workflow != workflow.info().workflow_type:
            input.task_queue = input.task_queue or _queue(self._routes.workflows, input.workflow)
        name = input.workflow or workflow.info().workflow_type
        self._prepare(input, "workflow", name)
        if self._routes.searchable_context:
            given, own = input.search_attributes, workflow.info().typed_search_attributes
            input.search_attributes = self._searchable(of_the_app(own) if given is None else given)
        for state in self._states:
            input.headers = {**input.headers, **state.headers_for_the_next_run()}
        input.headers = {**self._names(name, input.task_queue), **input.headers}
        super().continue_as_new(input)

    async def signal_child_workflow(self, input: worker.SignalChildWorkflowInput) -> None:
        input.args = self._routes.sent.arguments(input.args, "signal", input.signal)
        await super().signal_child_workflow(input)

    async def signal_external_workflow(self, input: worker.SignalExternalWorkflowInput) -> None:
        input.args = self._routes.sent.arguments(input.args, "signal", input.signal)
        await super().signal_external_workflow(input)

    def _prepare(self, input: _Outgoing, *receiver: str) -> None:
        """Add the headers. Check the arguments too, unless the call is one of Tenuto's own."""
        if (own := take_outgoing()) is None:
            input.args = self._routes.sent.arguments(input.args, *receiver)
        input.headers = with_context({**input.headers, **(own or {})}, passed_on_context())

    def _fair(self, priority: Priority) -> Priority:
        name = self._routes.fairness_key
        return with_fairness(priority, passed_on_context(), name) if name else priority

    def _searchable(self, attributes: object) -> Any:
        return with_tags(attributes, passed_on_context(), self._routes.searchable_context)

    def _names(self, name: str, queue: str | None) -> Mapping[str, Payload]:
        """The header of a workflow's parameters, unless its queue is another service's."""
        registry = self._routes.registry
        record = registry.workflows_by_name.get(name)
        is_own = record and queue in (None, registry.queue_of(record))
        return parameters_of(record.signature).as_headers() if record and is_own else {}

    def _name_its_arguments(self, input: ActivityInput) -> None:
        """Add the parameters' names to a call that came through the SDK's own functions."""
        registry, queue = self._routes.registry, getattr(input, "task_queue", None)
        record = registry.activities_by_name.get(input.activity)
        is_passed_on = any(isinstance(each, RawValue) for each in input.args)
        if record and queue in (None, registry.queue_of(record)) and not is_passed_on:
            rules = CallRules(parameters=parameters_of(record.signature))
            if input.args and CallRules.KEY not in input.headers:
                input.headers = {**input.headers, **rules.as_headers()}

    def _through_the_features(self, start: StartActivity, is_own: bool) -> StartActivity:
        for state in reversed(self._states):
            start = functools.partial(
                state.start_activity, proceed=start, registry=self._routes.registry, is_own=is_own
            )

        def start_checked(input: ActivityInput) -> workflow.ActivityHandle[object]:
            self._name_its_arguments(input)
            input.retry_policy = as_retry_policy(input.retry_policy)
            return start(input)

        return start_checked


def _start_step(
    start: StartActivity, input: ActivityInput, *, is_own: bool
) -> workflow.ActivityHandle[object]:
    if not open_blocks.get():
        return start(input)
    asked = input.cancellation_type
    adjust(input, is_own=is_own)
    step = track(start(input), getattr(input, "task_queue", None))
    is_patient = asked is workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
    return cast("workflow.ActivityHandle[object]", StepHandle(step, is_patient=is_patient))


def queue_for(activity: str) -> str | None:
    """The queue for a workflow's call of that activity that names none."""
    return _queue(notes_of_this_run().get(_QUEUES, {}), activity)


def _queue(routes: Mapping[str | None, str], name: str) -> str | None:
    return routes.get(name) or routes.get(None)
