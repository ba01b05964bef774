"""Mocked workflows and Nexus operations, and endpoints for the app's own Nexus handlers.

A workflow can't call a mock, since it would do so again on every replay. So an activity does.
"""

import asyncio
from collections.abc import Generator, Sequence
from datetime import timedelta
from typing import Any, ClassVar

from temporalio import activity, worker, workflow
from temporalio.api.nexus.v1 import EndpointSpec, EndpointTarget
from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest
from temporalio.common import RawValue, RetryPolicy
from temporalio.converter import DataConverter
from temporalio.exceptions import ActivityError, NexusOperationError

from tenuto._app.application import Application
from tenuto._base.generics import Function, Hint
from tenuto._payloads.packing import packed, unpacked
from tenuto._testing.state import KitState

_CALL = "tenuto.kit.mock"


async def create_endpoints(app: Application, state: KitState) -> None:
    namespace = app.connection.endpoint.namespace
    for number, record in enumerate(app.registry.services):
        state.endpoints[record.name] = name = f"{namespace}-{number}"
        target = EndpointTarget.Worker(
            namespace=namespace, task_queue=app.registry.queue_of(record)
        )
        spec = EndpointSpec(name=name, target=EndpointTarget(worker=target))
        request = CreateNexusEndpointRequest(spec=spec)
        await app.connection.operator_service.create_nexus_endpoint(request)


def mock_caller(state: KitState, converter: DataConverter) -> Function:
    @activity.defn(name=_CALL)
    def call(kind: str, name: str, values: RawValue) -> object:
        mocked, payloads = state.mocks[kind, name], unpacked(values.payload)
        hints = mocked.signature.hints(len(payloads))
        try:
            args = activity.payload_converter().from_payloads(payloads, hints)
            mocked.signature.positions(args, {})
        except Exception as error:
            state.fail(error)
            raise
        result = mocked.mock(*args)
        try:
            return mocked.check(result, converter)
        except TypeError as error:
            state.fail(error)
            raise

    return call


def is_a_mocks(activity_type: str) -> bool:
    return activity_type == _CALL


async def _call_mock(
    kind: str, name: str, args: Sequence[object], queue: str, result_type: Hint
) -> object:
    values = RawValue(packed(workflow.payload_converter().to_payloads(args)))
    return await workflow.execute_activity(
        _CALL,
        args=[kind, name, values],
        task_queue=queue,
        result_type=result_type,
        start_to_close_timeout=timedelta(minutes=10),
        retry_policy=RetryPolicy(maximum_attempts=1),
    )


@workflow.defn(dynamic=True, sandboxed=False)
class MockedWorkflow:
    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> object:
        info = workflow.info()
        try:
            return await _call_mock("workflow", info.workflow_type, args, info.task_queue, RawValue)
        except ActivityError as error:
            raise error.cause or error from None


class _MockedOperation(workflow.NexusOperationHandle[Any]):
    def __init__(self, input: worker.StartNexusOperationInput[Any, Any], queue: str) -> None:
        self._task = asyncio.create_task(self._run(input, queue))

    def cancel(self) -> bool:
        return self._task.cancel()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._task.__await__()

    @property
    def operation_token(self) -> str | None:
        return None

    async def _run(self, input: worker.StartNexusOperationInput[Any, Any], queue: str) -> object:
        name = input.operation_name
        try:
            return await _call_mock("operation", name, [input.input], queue, input.output_type)
        except ActivityError as error:
            raise NexusOperationError(
                "nexus operation completed unsuccessfully",
                scheduled_event_id=error.scheduled_event_id,
                endpoint=input.endpoint,
                service=input.service,
                operation=name,
                operation_token="",
            ) from error.cause


class OtherServices(worker.Interceptor):
    def __init__(self, state: KitState) -> None:
        self._state = state

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return type(_Inbound.__name__, (_Inbound,), {"state": self._state})


class _Inbound(worker.WorkflowInboundInterceptor):
    state: ClassVar[KitState]

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self.state))


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, state: KitState) -> None:
        super().__init__(next)
        self._state = state

    async def start_nexus_operation(
        self, input: worker.StartNexusOperationInput[Any, Any]
    ) -> workflow.NexusOperationHandle[Any]:
        state, name = self._state, input.operation_name
        if ("operation", name) in state.mocks:
            return _MockedOperation(input, state.queue_of_mocks)
        input.endpoint = state.endpoints.get(input.service, input.endpoint)
        return await super().start_nexus_operation(input)
