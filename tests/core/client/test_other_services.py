import base64
from dataclasses import dataclass

import nexusrpc
import pytest
from google.protobuf.duration_pb2 import Duration
from nexusrpc.handler import StartOperationContext, service_handler, sync_operation
from temporalio import nexus, workflow
from temporalio.api.nexus.v1 import EndpointSpec, EndpointTarget
from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import WorkflowFailureError

import tenuto
from tenuto.testing import TemporalEnv
from tests.helpers import Blocking, command

KEYS = {"one": base64.b64encode(bytes(32)).decode()}


@dataclass
class Invoice:
    cents: int
    tenant: str | None = None


@nexusrpc.service
class Billing:
    bill: nexusrpc.Operation[int, Invoice]
    whose: nexusrpc.Operation[None, str]


@workflow.defn
class Bill:
    @workflow.run
    async def run(self, cents: int) -> Invoice:
        return Invoice(cents, tenuto.current_context().get("tenant"))


@service_handler(service=Billing)
class BillingHandler:
    @nexus.workflow_run_operation
    async def bill(
        self, ctx: nexus.WorkflowRunOperationContext, cents: int
    ) -> nexus.WorkflowHandle[Invoice]:
        return await ctx.start_workflow(Bill.run, cents, id=ctx.request_id)

    @sync_operation
    def whose(self, ctx: StartOperationContext, nothing: None) -> str:
        return tenuto.current_context().get("tenant", "nobody")


@workflow.defn
class Buy:
    @workflow.run
    async def run(self, endpoint: str) -> tuple[Invoice, str]:
        billing = workflow.create_nexus_client(service=Billing, endpoint=endpoint)
        invoice = await billing.execute_operation(Billing.bill, 5)
        return invoice, await billing.execute_operation(Billing.whose, None)


@workflow.defn
class Parent:
    @workflow.run
    async def run(self) -> Invoice:
        return await workflow.execute_child_workflow(Bill.run, 7, task_queue="another-team")


@pytest.fixture
def temporal_app(make_temporal):
    return make_temporal(encryption_keys=KEYS)


def test_another_namespace_is_called_directly_and_through_nexus(temporal_app, make_temporal, id):
    client, theirs = temporal_app.client, make_temporal(namespace=id, encryption_keys=KEYS)
    queue = theirs._application.settings.task_queue
    day = Duration(seconds=86400)
    namespace = RegisterNamespaceRequest(namespace=id, workflow_execution_retention_period=day)
    client.run(client.sdk.workflow_service.register_namespace(namespace))
    target = EndpointTarget(worker=EndpointTarget.Worker(namespace=id, task_queue=queue))
    endpoint = CreateNexusEndpointRequest(spec=EndpointSpec(name=id, target=target))
    client.run(client.sdk.operator_service.create_nexus_endpoint(endpoint))
    with temporal_app.worker(), theirs.worker(), tenuto.bind_context(tenant="SECRET"):
        for each in (client, Blocking(temporal_app.aclient)):
            there = each.for_namespace(id)
            assert there.execute_workflow(Bill.run, 1, id=id, task_queue=queue) == Invoice(
                1, "SECRET"
            )
        with pytest.raises(tenuto.WorkflowNotFoundError):
            client.get_workflow_handle(id).describe()
        handle = client.start_workflow(Buy.run, id, id=id)
        assert handle.result(timeout=60) == (Invoice(5, "SECRET"), "SECRET")
    scheduled = [
        each.nexus_operation_scheduled_event_attributes for each in handle.fetch_history().events
    ]
    [header, _] = [each.nexus_header["tenuto-context-v1"] for each in scheduled if each.endpoint]
    assert b"SECRET" not in base64.b64decode(header)
    with pytest.raises(tenuto.ConfigurationError, match="has no namespace 'absent'"):
        client.for_namespace("absent").get_workflow_handle(id).describe()


def test_the_kit_serves_the_apps_own_handlers(temporal_env):
    assert temporal_env.client.execute_workflow(Buy.run, "any", id="a") == (Invoice(5), "nobody")


def test_the_kit_mocks_operations(temporal_env):
    bill = temporal_env.mock(Billing.bill, return_value=Invoice(1))
    temporal_env.mock(BillingHandler.whose, return_value="mock")
    assert temporal_env.client.execute_workflow(Buy.run, "any", id="a") == (Invoice(1), "mock")
    bill.assert_called_once_with(5)
    bill.side_effect = tenuto.Refusal("No credit.")
    with pytest.raises(WorkflowFailureError) as raised:
        temporal_env.client.execute_workflow(Buy.run, "any", id="b")
    assert type(raised.value.cause).__name__ == "NexusOperationError"
    assert tenuto.Refusal.reason_of(raised.value) == "No credit."


def test_the_kit_mocks_workflows(temporal_env):
    client, bill = temporal_env.client, temporal_env.mock(Bill.run, return_value=Invoice(1))
    assert client.execute_workflow(Parent.run, id="a") == Invoice(1)
    assert client.for_namespace("billing").execute_workflow(Bill.run, 8, id="b") == Invoice(1)
    assert [each.args for each in bill.call_args_list] == [(7,), (8,)]
    bill.side_effect = ConnectionError("down")
    with pytest.raises(WorkflowFailureError) as raised:
        client.execute_workflow(Parent.run, id="c")
    assert raised.value.cause.cause.type == "ConnectionError"


def test_a_mock_with_a_wrong_result_fails_the_test(temporal_app):
    with pytest.raises(TypeError, match="The mock of Bill must return"):  # noqa: PT012, SIM117
        with TemporalEnv(temporal_app) as env:
            env.mock(Bill.run)
            env.client.execute_workflow(Parent.run, id="a")


def test_a_handler_that_needs_arguments_is_named_unless_the_app_makes_it(make_temporal, package):
    source = """
        from nexusrpc.handler import StartOperationContext, service_handler, sync_operation

        @service_handler
        class Greeter:
            def __init__(self, word): ...

            @sync_operation
            async def greet(self, ctx: StartOperationContext, name: str) -> str: ...
    """
    temporal = make_temporal(modules=package({"services.py": source}))
    assert "can't make the Nexus handler" in command(temporal, "check", status=1)
    made = make_temporal(modules=package({"services.py": source + "    one = Greeter('hi')"}))
    command(made, "check")
