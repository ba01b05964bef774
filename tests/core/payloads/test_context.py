import asyncio
import logging
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from fastapi import FastAPI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio import workflow
from temporalio.contrib.opentelemetry import TracingInterceptor

import tenuto
import tenuto_fastapi

apps = []


@tenuto.activity(start_to_close_timeout=10)
def look() -> dict:
    logging.getLogger("app").warning("in the activity")
    return dict(tenuto.current_context())


@tenuto.activity(start_to_close_timeout=30)
def start_another(id: str) -> dict:
    return apps[0].client.execute_workflow(Child.run, id=id)


@tenuto.activity(start_to_close_timeout=30)
async def signal_another(id: str) -> dict:
    handle = await apps[0].aclient.start_workflow(Child.run, id=id)
    return await handle.result()


@workflow.defn
class Child:
    @workflow.run
    async def run(self) -> dict:
        workflow.logger.warning("in the workflow")
        return await look.execute()

    @workflow.update
    def context(self) -> dict:
        return dict(tenuto.current_context())


@workflow.defn
class Everywhere:
    @workflow.run
    async def run(self, seen: list[dict]) -> list[dict]:
        if not seen:
            workflow.continue_as_new([dict(tenuto.current_context())])
        id = workflow.info().workflow_id
        seen += [
            await look.execute(),
            await look.execute_local(),
            await workflow.execute_child_workflow(Child.run),
            await start_another.execute(f"{id}-a"),
            await signal_another.execute(f"{id}-b"),
        ]
        with tenuto.bind_context(step="last"):
            return [*seen, await look.execute()]


def test_the_context_reaches_everything_that_follows(temporal, id):
    apps[:] = [temporal]
    with tenuto.bind_context(tenant="acme"), tenuto.bind_context(order=uuid.UUID(int=1)):
        handle = temporal.client.start_workflow(Everywhere.run, [], id=id)
    context = {"tenant": "acme", "order": uuid.UUID(int=1)}
    assert handle.result() == [context] * 6 + [context | {"step": "last"}]
    assert temporal.client.execute_workflow(Child.run, id=id) == tenuto.current_context() == {}


def test_update_with_start_carries_it(temporal, id):
    operation = tenuto.WithStartWorkflowOperation(Child.run, id=id)
    with tenuto.bind_context(tenant="acme"):
        seen = temporal.client.execute_update_with_start_workflow(
            Child.context, start_workflow_operation=operation
        )
    assert seen == {"tenant": "acme"}


def test_the_stored_header(temporal, id):
    with tenuto.bind_context(tenant="acme"):
        [started, *_] = temporal.client.start_workflow(Child.run, id=id).fetch_history().events
    header = started.workflow_execution_started_event_attributes.header.fields["tenuto-context-v1"]
    assert (header.metadata["encoding"], header.data) == (b"json/plain", b'{"tenant":"acme"}')


def test_log_records_have_it_once_and_not_again_on_replay(make_temporal, id, caplog):
    app = make_temporal(worker_options={"max_cached_workflows": 0})
    with app.worker(), tenuto.bind_context(tenant=id):
        app.client.execute_workflow(Child.run, id=id)
    records = [
        r
        for r in caplog.records
        if r.tenuto_context == {"tenant": id} and r.msg.startswith("in the")
    ]
    assert [record.name for record in records] == ["temporalio.workflow", "app"]


def test_it_is_read_only_and_limited():
    with pytest.raises(TypeError):
        tenuto.current_context()["tenant"] = "other"
    with (
        tenuto.bind_context(first="x" * 3000),
        pytest.raises(tenuto.PayloadTooLargeError, match="The context .* 4,096"),
    ):
        tenuto.bind_context(second="x" * 3000)


def test_concurrent_threads_never_see_each_others(temporal, id):
    def call(number):
        with tenuto.bind_context(number=number):
            return temporal.client.execute_workflow(Child.run, id=f"{id}-{number}")["number"]

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(call, range(30))) == list(range(30))


@pytest.fixture
async def http(temporal):
    settings = temporal._application.settings
    api = FastAPI()
    tenuto_fastapi.Temporal(
        api, address=str(settings.address), task_queue=settings.task_queue, modules=__name__
    )

    @api.get("/")
    async def start(client: tenuto_fastapi.TemporalClient):
        await asyncio.sleep(0)
        return (await client.execute_workflow(Child.run, id=uuid.uuid4().hex))["request_id"]

    async with httpx2.AsyncClient(
        transport=httpx2.ASGITransport(api), base_url="http://app"
    ) as client:
        yield lambda request_id: client.get("/", headers={"X-Request-ID": request_id})


async def test_concurrent_requests_never_see_each_others(http):
    ids = [f"request-{number}" for number in range(30)]
    assert [response.json() for response in await asyncio.gather(*map(http, ids))] == ids


@pytest.mark.parametrize(
    "hostile",
    [b"a\nERROR forged", b"<script>", b"%s%(x)s", b"x" * 5000, b"\xff\x1b[2J", b""],
    ids=range(6),
)
async def test_a_hostile_request_id_is_replaced(http, hostile):
    replacement = (await http(hostile)).json()
    assert uuid.UUID(replacement).hex == replacement


def test_one_trace_spans_request_workflow_and_activity(make_temporal, id):
    spans, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    tracer = provider.get_tracer("shop")
    app = make_temporal(
        interceptors=[TracingInterceptor(tracer)], encryption_keys={"a": "A" * 43 + "="}
    )
    with app.worker(), tracer.start_as_current_span("GET /checkout"):
        app.client.execute_workflow(Child.run, id=id)
    finished = spans.get_finished_spans()
    assert {"GET /checkout", "StartWorkflow:Child", "RunWorkflow:Child", "RunActivity:look"} <= {
        s.name for s in finished
    }
    assert len({span.context.trace_id for span in finished}) == 1
