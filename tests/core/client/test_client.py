import asyncio
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest
from temporalio import client as sdk
from temporalio import workflow
from temporalio.common import SearchAttributeKey, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ApplicationError,
    CancelledError,
    TerminatedError,
    WorkflowAlreadyStartedError,
)

import tenuto
from scripts.processes import wait_until
from tests.helpers import Blocking

CUSTOMER = SearchAttributeKey.for_keyword("Customer")


@dataclass
class Item:
    name: str
    price: Decimal


@workflow.defn
class Cart:
    def __init__(self):
        self.items = []
        self.closed = False

    @workflow.run
    async def run(self, owner: str, limit: int = 10) -> list[Item]:
        await workflow.wait_condition(lambda: self.closed)
        return self.items[:limit]

    @workflow.signal
    def add(self, item: Item, copies: int = 1) -> None:
        self.items += [item] * copies

    @workflow.signal(name="check-out")
    def close(self) -> None:
        self.closed = True

    @workflow.query
    def total(self) -> Decimal:
        return sum((item.price for item in self.items), Decimal(0))

    @workflow.update
    async def put(self, item: Item) -> Decimal:
        self.items.append(item)
        return self.total()

    @put.validator
    def refuse_free(self, item: Item) -> None:
        if not item.price:
            raise ValueError("nothing is free")

    @workflow.update
    async def never(self) -> None:
        await workflow.wait_condition(lambda: self.closed)


@workflow.defn
class Add:
    @workflow.run
    async def run(self, a: int, b: int, c: int) -> int:
        if a < 0:
            raise ApplicationError("negative")
        return a + b + c


TEA = Item("tea", Decimal("1.10"))


@pytest.fixture(params=["blocking", "async"])
def kind(request):
    return lambda app: app.client if request.param == "blocking" else Blocking(app.aclient)


@pytest.fixture
def client(temporal, kind):
    return kind(temporal)


@pytest.fixture
def unserved(make_temporal, kind):
    return kind(make_temporal())


def test_start_signal_query_and_result(client, id):
    handle = client.start_workflow(Cart.run, "ada", id=id)
    handle.signal(Cart.add, TEA, 2)
    assert handle.query(Cart.total) == Decimal("2.20")
    handle.signal("check-out")
    assert handle.result() == [TEA, TEA]
    assert handle.query("total") == Decimal("2.20"), "a closed workflow answers too"
    assert (handle.id, handle.run_id) == (id, handle.describe().run_id)
    assert (
        handle.fetch_history().events[-1].HasField("workflow_execution_completed_event_attributes")
    )


def test_arguments_by_position_as_a_list_and_by_name(client, id):
    assert client.execute_workflow(Add.run, 1, 2, 3, id=id) == 6
    assert client.execute_workflow(Add.run, args=[1, 2, 4], id=id, execution_timeout=60) == 7
    assert client.execute_workflow("Add", 1, 2, 5, id=id, task_timeout=timedelta(seconds=9)) == 8


@pytest.mark.parametrize("signal", [Cart.add, "add"])
def test_signal_with_start(client, id, signal):
    for _ in range(2):
        handle = client.start_workflow(
            Cart.run, "ada", id=id, start_signal=signal, start_signal_args=[TEA]
        )
    assert handle.query(Cart.total) == Decimal("2.20")


def test_updates(client, id):
    handle = client.start_workflow(Cart.run, "ada", id=id)
    assert handle.execute_update(Cart.put, TEA) == Decimal("1.10")
    assert handle.start_update("put", TEA).result() == Decimal("2.20")
    with pytest.raises(sdk.WorkflowUpdateFailedError) as caught:
        handle.execute_update(Cart.put, Item("air", Decimal(0)))
    assert caught.value.cause.message == "nothing is free"


def test_update_with_start_finds_its_queue(client, id):
    operation = tenuto.WithStartWorkflowOperation(Cart.run, "ada", id=id)
    totals = [
        client.execute_update_with_start_workflow(Cart.put, TEA, start_workflow_operation=operation)
        for _ in range(2)
    ]
    assert totals == [Decimal("1.10"), Decimal("2.20")]
    refusing = tenuto.WithStartWorkflowOperation(
        Cart.run, "ada", id=id, id_conflict_policy=WorkflowIDConflictPolicy.FAIL
    )
    with pytest.raises(WorkflowAlreadyStartedError):
        client.execute_update_with_start_workflow(Cart.put, TEA, start_workflow_operation=refusing)


async def test_update_with_start_takes_the_sdks_operation(temporal, id):
    operation = sdk.WithStartWorkflowOperation(
        Cart.run,
        "ada",
        id=id,
        task_queue=temporal._application.settings.task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.FAIL,
    )
    total = await temporal.aclient.execute_update_with_start_workflow(
        Cart.put, TEA, start_workflow_operation=operation
    )
    assert (total, (await operation.workflow_handle()).id) == (Decimal("1.10"), id)


def test_proxy(client, id):
    client.start_workflow(Cart.run, "ada", id=id)
    cart = client.proxy(Cart, id)
    cart.add(TEA, copies=2)
    assert cart.put(item=TEA) == cart.total() == Decimal("3.30")
    cart.close()
    assert client.get_workflow_handle_for(Cart.run, id).result() == [TEA] * 3
    with pytest.raises(tenuto.UnknownNameError, match="Did you mean 'total'"):
        cart.totl()
    assert not hasattr(cart, "totl")


@pytest.mark.parametrize(
    ("end", "cause"), [("cancel", CancelledError), ("terminate", TerminatedError)]
)
def test_cancel_and_terminate(client, id, end, cause):
    handle = client.start_workflow(Cart.run, "ada", id=id)
    getattr(client.get_workflow_handle(id), end)(reason="enough")
    with pytest.raises(sdk.WorkflowFailureError) as caught:
        handle.result()
    assert isinstance(caught.value.cause, cause)


def test_list_and_count_by_search_attribute(client, id):
    for number in range(5):
        client.start_workflow(
            Cart.run, "ada", id=f"{id}-{number}", search_attributes=[CUSTOMER.value_set(id)]
        )
    query = f"Customer = '{id}'"
    wait_until(lambda: client.count_workflows(query).count == 5)
    found = list(client.list_workflows(query, page_size=2))
    assert sorted(each.id for each in found) == [f"{id}-{number}" for number in range(5)]
    assert found[0].typed_search_attributes[CUSTOMER] == id
    assert len(list(client.list_workflows(query, limit=3))) == 3
    with pytest.raises(tenuto.TenutoError, match="Nonsense"):
        list(client.list_workflows("Nonsense = 1"))


def test_the_sdks_errors_pass_through(client, id):
    with pytest.raises(sdk.WorkflowFailureError):
        client.execute_workflow(Add.run, -1, 0, 0, id=id)
    with pytest.raises(WorkflowAlreadyStartedError):
        client.start_workflow(
            Add.run, 1, 2, 3, id=id, id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE
        )


@pytest.mark.parametrize(
    "call",
    [
        ("describe",),
        ("result",),
        ("cancel",),
        ("signal", "add"),
        ("query", "total"),
        ("execute_update", "put"),
    ],
)
def test_a_missing_workflow(client, id, call):
    with pytest.raises(tenuto.WorkflowNotFoundError, match=id) as caught:
        getattr(client.get_workflow_handle(id), call[0])(*call[1:])
    assert caught.value.workflow_id == id


def test_a_missing_namespace(make_temporal, kind, id):
    with pytest.raises(tenuto.ConfigurationError, match="has no namespace 'nowhere'"):
        kind(make_temporal(namespace="nowhere")).get_workflow_handle(id).describe()


def assert_never_started(client, id):
    with pytest.raises(tenuto.WorkflowNotFoundError):
        client.get_workflow_handle(id).describe()


def test_an_unknown_workflow_name_needs_a_queue(client, id):
    with pytest.raises(tenuto.UnknownNameError, match="Did you mean 'Cart'"):
        client.start_workflow("Carts", id=id)
    assert_never_started(client, id)
    assert (
        client.start_workflow("Carts", id=id, task_queue="theirs").describe().task_queue == "theirs"
    )


def test_a_workflow_that_discovery_missed(make_temporal, kind, id):
    with pytest.raises(tenuto.UnknownNameError, match=f"Add '{__name__}' to the modules setting"):
        kind(make_temporal(modules=[])).start_workflow(Cart.run, "ada", id=id)


@pytest.mark.parametrize(
    ("method", "name", "advice"),
    [
        ("signal", "ad", "Did you mean 'add'"),
        ("query", "totl", "Did you mean 'total'"),
        ("execute_update", "pt", "Did you mean 'put'"),
        ("signal", "total", "That is the name of its query"),
    ],
)
def test_a_misspelt_handler(client, id, method, name, advice):
    with pytest.raises(tenuto.UnknownNameError, match=advice):
        getattr(client.get_workflow_handle_for(Cart.run, id), method)(name)


@pytest.mark.parametrize(
    "args", [(), ("ada", 1, 2), (7,), (None,), (b"ada",), ("ada", "7"), ("ada", 1.5), ("ada", TEA)]
)
def test_wrong_arguments_to_a_start(client, id, args):
    with pytest.raises(TypeError, match=r"Cart\.run\(owner: str, limit: int = 10\)"):
        client.start_workflow(Cart.run, *args, id=id)
    assert_never_started(client, id)


@pytest.mark.parametrize(
    "call",
    [
        ("signal", Cart.add),
        ("signal", Cart.add, "tea"),
        ("signal", Cart.add, Item("tea", "a lot")),
        ("signal", Cart.total),
        ("query", Cart.total, 1),
        ("execute_update", Cart.put, {"name": "tea"}),
        ("start_update", Cart.put, TEA, TEA),
    ],
)
def test_wrong_arguments_to_a_handler(client, id, call):
    # Had it been sent, the missing workflow would be the error.
    with pytest.raises(TypeError, match=r"Cart\."):
        getattr(client.get_workflow_handle(id), call[0])(*call[1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": 7}, "must be text"),
        ({"id": "x" * 1001}, "over the limit of 1,000"),
        ({"timeout": "soon"}, "timeout must be a number of seconds"),
        ({"run_timeout": -1}, "run_timeout must not be negative"),
        ({"args": [1, 2, 3]}, "not both"),
        ({"start_signal_args": [1]}, "needs a start_signal"),
    ],
)
def test_bad_options(client, id, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        client.execute_workflow(Add.run, 1, 2, 3, **{"id": id} | options)
    assert_never_started(client, id)


@pytest.mark.parametrize(
    "call",
    [
        ("result",),
        ("query", Cart.total),
        ("execute_update", Cart.put, TEA),
        ("start_update", Cart.put, TEA),
    ],
)
def test_waiting_with_no_worker(unserved, id, call):
    handle = unserved.start_workflow(Cart.run, "ada", id=id)
    queue = handle.describe().task_queue
    with pytest.raises(
        tenuto.WaitTimeoutError, match=f"No worker polls the task queue '{queue}'"
    ) as caught:
        getattr(handle, call[0])(*call[1:], timeout=0.3)
    assert caught.value.workflow_id == id


def test_a_wait_that_runs_out_leaves_the_workflow_running(client, id):
    handle = client.start_workflow(Cart.run, "ada", id=id)
    update = handle.start_update(Cart.never)
    for waited in (handle, update):
        with pytest.raises(tenuto.WaitTimeoutError, match="It goes on running"):
            waited.result(timeout=0.2)
    handle.signal(Cart.close)
    assert handle.result(timeout=None) == []


async def test_cancelling_a_wait_for_an_update_is_a_cancellation(temporal, id):
    handle = await temporal.aclient.start_workflow(Cart.run, "ada", id=id)
    update = await handle.start_update(Cart.never)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(update.result(), 0.2)


async def test_the_blocking_client_refuses_an_event_loop(temporal, id):
    with pytest.raises(tenuto.TenutoError, match=r"temporal\.aclient"):
        temporal.client.start_workflow(Add.run, 1, 2, 3, id=id)
    with pytest.raises(tenuto.TenutoError, match=r"temporal\.aclient"):
        temporal.client.get_workflow_handle(id).describe()


def test_the_sdks_client_is_at_hand(temporal, id):
    client = temporal.client
    client.start_workflow(Cart.run, "ada", id=id)
    assert client.run(client.sdk.get_workflow_handle(id).describe()).workflow_type == "Cart"


def test_the_twins_have_the_same_methods():
    def public(cls):
        return {name for name in dir(cls) if not name.startswith("_")}

    assert public(tenuto.Client) == public(tenuto.AsyncClient) | {"run"}
    assert public(tenuto.WorkflowHandle) == public(tenuto.AsyncWorkflowHandle)
