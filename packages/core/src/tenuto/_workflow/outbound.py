"""What a workflow starts goes to its definition's queue, and carries the context."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TypeAlias, cast

from temporalio import worker, workflow

from tenuto._context.values import passed_on_context, with_context
from tenuto._workflow.blocks import ActivityInput, StepHandle, open_blocks, track
from tenuto._workflow.call_notes import Calls, Fence

_Start: TypeAlias = Callable[[Any], workflow.ActivityHandle[Any]]


@dataclass(frozen=True)
class Routes:
    """Task queues by name. None is the dynamic definition."""

    workflows: Mapping[str | None, str]
    activities: Mapping[str | None, str]
    own_activities: Collection[str | None]
    """Those that this app's workers can run."""
    databases: Mapping[str | None, str | None]
    """The `using` of each transactional activity."""


class Inbound(worker.WorkflowInboundInterceptor):
    routes: ClassVar[Routes]

    @classmethod
    def routing(cls, routes: Routes) -> type["Inbound"]:
        return type(cls.__name__, (cls,), {"routes": routes})

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self.routes))

    async def handle_query(self, input: worker.HandleQueryInput) -> object:
        try:
            return await super().handle_query(input)
        except Exception:
            # The caller gets only a message and, under encryption, not even that.
            with workflow.unsafe.sandbox_unrestricted(), workflow.unsafe.imports_passed_through():
                workflow.logger.warning("The query %s failed", input.query, exc_info=True)
            raise


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, routes: Routes) -> None:
        super().__init__(next)
        self._routes = routes

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[object]:
        input.task_queue = input.task_queue or _queue(self._routes.activities, input.activity)
        is_own = input.activity in self._routes.own_activities
        return _start_step(self._noted(super().start_activity, is_own), input, is_own=is_own)

    def start_local_activity(
        self, input: worker.StartLocalActivityInput
    ) -> workflow.ActivityHandle[object]:
        return _start_step(self._noted(super().start_local_activity, True), input, is_own=True)

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[object, object]:
        input.task_queue = input.task_queue or _queue(self._routes.workflows, input.workflow)
        input.headers = with_context(input.headers, passed_on_context())
        Calls.of_this_run().is_in_line = False
        child = await super().start_child_workflow(input)
        if input.parent_close_policy is not workflow.ParentClosePolicy.ABANDON:
            track(child)
        return child

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        if input.workflow and input.workflow != workflow.info().workflow_type:
            input.task_queue = input.task_queue or _queue(self._routes.workflows, input.workflow)
        input.headers = with_context(input.headers, passed_on_context())
        super().continue_as_new(input)

    def _noted(self, start: _Start, is_own: bool) -> _Start:
        def start_with_note(input: ActivityInput) -> workflow.ActivityHandle[object]:
            calls, databases = Calls.of_this_run(), self._routes.databases
            note = calls.describe(
                input, is_own=is_own, is_transactional=input.activity in databases
            )
            input.headers = note.add_to(input.headers)
            handle = start(input)
            is_abandoned = input.cancellation_type is workflow.ActivityCancellationType.ABANDON
            fence = Fence(note.token, databases[input.activity]) if note.token else None
            calls.follow(handle, note, None if is_abandoned else fence)
            return handle

        return start_with_note


def _start_step(
    start: _Start, input: ActivityInput, *, is_own: bool
) -> workflow.ActivityHandle[object]:
    input.headers = with_context(input.headers, passed_on_context())
    if not open_blocks.get():
        return start(input)
    asked = input.cancellation_type
    for block in open_blocks.get():
        block._adjust(input, is_own=is_own)
    step = track(start(input), getattr(input, "task_queue", None))
    is_patient = asked is workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
    return cast("workflow.ActivityHandle[object]", StepHandle(step, is_patient=is_patient))


def _queue(routes: Mapping[str | None, str], name: str) -> str | None:
    return routes.get(name) or routes.get(None)
