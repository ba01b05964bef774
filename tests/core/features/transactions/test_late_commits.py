"""An attempt that its workflow has given up must not commit."""

import random
import threading
import zlib

import pytest
from sqlalchemy import event
from temporalio import activity, exceptions
from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import UpdateActivityOptionsRequest
from temporalio.client import WorkflowFailureError
from temporalio.converter import DataConverter, PayloadCodec

from scripts.processes import wait_until
from scripts.proxy import DroppedError
from tests.helpers import logged
from tests.site.stores import EACH_DATABASE

SAGA = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self, how: str, options: dict) -> None:
            step = post.with_options(retry_policy=ONCE, **options)
            async with tenuto.Saga() as saga:
                saga.add_compensation(hook.with_options(retry_policy=ONCE), "undo")
                await getattr(step, how)("charge")
"""
PLAIN = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self, attempts: int, seconds: float) -> str:
            policy = RetryPolicy(datetime.timedelta(milliseconds=10), maximum_attempts=attempts)
            wait = workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
            return await post.with_options(
                retry_policy=policy, start_to_close_timeout=seconds, cancellation_type=wait
            ).execute("charge")
"""
A_SECOND = {"start_to_close_timeout": 1}


class Gate:
    """Holds the first attempt in its body, after its write."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, what):
        if what == "charge" and activity.info().attempt == 1:
            self.reached.set()
            assert self.opened.wait(60)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


def cause_of(handle):
    with pytest.raises(WorkflowFailureError) as caught:
        handle.result(timeout=40)
    return caught.value.cause.__cause__ or caught.value.cause


@pytest.mark.parametrize(
    ("kind", "how", "options"),
    [
        *((kind, "execute", A_SECOND) for kind in EACH_DATABASE if "sqlite" not in kind),
        ("async-postgres", "execute", A_SECOND),
        ("django-postgres", "execute_local", A_SECOND),
        ("sync-postgres", "execute", {"schedule_to_close_timeout": 1}),
        ("sync-postgres", "execute", {"heartbeat_timeout": 1}),
    ],
)
def test_a_body_that_outlasts_its_timeout_does_not_commit(
    with_ledger, gate, id, kind, how, options
):
    store = with_ledger(kind, SAGA, gate)
    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", how, options, id=id)
        assert isinstance(cause_of(handle), exceptions.TimeoutError)
        gate.opened.set()
    assert store.ledger() == []


def test_on_sqlite_the_compensation_waits_for_the_one_lock(with_ledger, id):
    undone = []

    def hook(what):
        if what == "undo":
            undone.append(store.ledger())
        else:
            wait_until(activity.is_cancelled, "the worker to hear of the timeout")

    store = with_ledger("django-sqlite", SAGA, hook)
    with store.temporal.worker():
        cause_of(store.temporal.client.start_workflow("Flow", "execute", A_SECOND, id=id))
    assert undone == [[]] == [store.ledger()]


@pytest.mark.parametrize("kind", ["django-postgres", "sync-sqlite", "async-mysql-repeatable"])
@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_an_attempt_that_never_heard_of_its_cancellation_does_not_commit(
    with_ledger, gate, id, kind, how
):
    store = with_ledger(kind, PLAIN, gate)
    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", 0, 60, id=id)
        assert gate.reached.wait(30)
        getattr(handle, how)()
        wait_until(
            lambda: how == "terminate" or "activity_task_cancel_req" in str(handle.fetch_history())
        )
        gate.opened.set()
        ended = {"cancel": exceptions.CancelledError, "terminate": exceptions.TerminatedError}
        assert isinstance(cause_of(handle), ended[how])
    assert store.ledger() == []


def time_out_here(client):
    """In an attempt: wait for its compensation. It gets its short timeout only now, never early."""
    info = activity.info()
    request = UpdateActivityOptionsRequest(
        namespace=info.namespace,
        execution={"workflow_id": info.workflow_id},
        id=info.activity_id,
        activity_options={"heartbeat_timeout": {"seconds": 1}},
        update_mask={"paths": ["heartbeat_timeout"]},
    )
    client.run(client.sdk.workflow_service.update_activity_options(request))
    wait_until(lambda: "undo" in str(client.get_workflow_handle(info.workflow_id).fetch_history()))


@pytest.mark.parametrize("kind", ["sync-postgres", "sync-mysql-committed", "sync-sqlite"])
def test_a_compensation_never_overtakes_a_commit_that_is_under_way(with_ledger, id, kind):
    """The step is frozen after its last look at the server, and times out there."""
    undone, undoing = [], threading.Event()

    def hook(what):
        if what == "undo":
            undone.append(store.ledger())
            undoing.set()

    store = with_ledger(kind, SAGA, hook)

    @event.listens_for(store.sessions, "before_commit")
    def freeze(_):
        time_out_here(store.temporal.client)
        assert not undoing.wait(1)

    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", "execute", {}, id=id)
        assert isinstance(cause_of(handle), exceptions.TimeoutError)
    assert undone == [["charge"]]


def test_nor_when_a_later_attempt_fails_for_good_before_it_has_the_lock(with_ledger, id):
    undone, undoing = [], threading.Event()

    def hook(what):
        if what == "undo":
            undone.append(store.ledger())
            undoing.set()

    flow = SAGA.replace("retry_policy=ONCE, **", "retry_on=LookupError, **")
    store = with_ledger("sync-postgres", flow, hook)

    @event.listens_for(store.sessions, "after_begin")
    def refuse_the_second(*_):
        if activity.in_activity() and activity.info().attempt == 2:
            raise ConnectionRefusedError

    @event.listens_for(store.sessions, "before_commit")
    def freeze(_):
        time_out_here(store.temporal.client)
        undoing.wait(1)

    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", "execute", {}, id=id)
        cause_of(handle)
    assert undone == [["charge"]]


def test_a_step_that_was_fenced_off_does_not_commit_even_if_the_server_seems_to_agree(
    with_ledger, proxy, gate, id
):
    async def stale_answer(call):
        return b"" if call.name == "RecordActivityTaskHeartbeat" else await call.forward()

    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> None:
            step = post.start("charge")
            await hook.execute("until the step runs")
            step.cancel()
            try:
                await step
            except ActivityError:
                await post.execute("refund")
    """
    proxy.handle = stale_answer

    def hook(what):
        return gate.reached.wait(30) if "until" in what else gate(what)

    store = with_ledger("django-postgres", flow, hook, address=proxy.address)
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", id=id)
        gate.opened.set()
    assert store.ledger() == ["refund"]


def test_without_the_servers_word_it_rolls_back_and_is_retried(with_ledger, proxy, id):
    attempts = []

    async def silent_at_first(call):
        if call.name == "RecordActivityTaskHeartbeat" and attempts == [1]:
            raise DroppedError
        return await call.forward()

    def hook(_):
        attempts.append(activity.info().attempt)

    proxy.handle = silent_at_first
    store = with_ledger("sync-sqlite", PLAIN, hook, address=proxy.address, rpc_timeout=1)
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", 0, 60, id=id)
    assert (attempts, store.ledger()) == ([1, 2], ["charge"])


def test_the_last_look_at_the_server_keeps_the_checkpoint(with_ledger, id):
    checkpoints = []

    def hook(_):
        checkpoints.append(list(activity.info().heartbeat_details))
        activity.heartbeat("row 7")

    store = with_ledger("sync-sqlite", PLAIN, hook)
    event.listen(store.sessions, "before_commit", lambda _: 1 / (len(checkpoints) - 1))
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", 0, 60, id=id)
    assert checkpoints == [[], ["row 7"]]


@pytest.mark.parametrize("kind", ["django-postgres", "sync-mysql-committed"])
def test_the_database_ends_a_hung_attempt_and_the_retry_succeeds(with_ledger, gate, id, kind):
    store = with_ledger(kind, PLAIN, gate, concurrency=2)
    with store.temporal.worker():
        assert store.temporal.client.execute_workflow("Flow", 0, 1, id=id) == "charge"
        gate.opened.set()
    assert store.ledger() == ["charge"]


@pytest.mark.parametrize("kind", [*EACH_DATABASE, "django-sqlite"])
def test_retries_behind_a_busy_attempt_give_up_and_free_their_slots(with_ledger, id, kind, caplog):
    is_over = threading.Event()

    def hook(what):
        while what == "charge" and not is_over.wait(0.2):
            store.write("so that the database sees no idle session")

    store = with_ledger(kind, PLAIN, hook, concurrency=2)
    with store.temporal.worker():
        try:
            handle = store.temporal.client.start_workflow("Flow", 3, 1, id=id)
            assert isinstance(cause_of(handle), exceptions.TimeoutError)
            logged(caplog, "while it waited for an earlier attempt's lock")
            store.temporal.client.execute_activity("hook", "a free slot", id=id, timeout=10)
        finally:
            is_over.set()
    assert store.ledger() == []


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("sync-postgres", "SELECT current_setting('lock_timeout')"),
        ("sync-mysql-committed", "SELECT @@innodb_lock_wait_timeout, @@wait_timeout"),
        ("sync-sqlite", "PRAGMA busy_timeout"),
    ],
)
@pytest.mark.parametrize("fails", [False, True])
def test_the_limits_dont_outlive_the_attempt(with_ledger, id, kind, settings, fails):
    store = with_ledger(kind, PLAIN, lambda _: fails and 1 / 0)
    before = store.sql(settings)
    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", 1, 2, id=id)
        wait_until(lambda: handle.describe().close_time)
    engine = store.sessions.kw["bind"]
    connections = [engine.connect() for _ in range(engine.pool.checkedin())]
    assert {tuple(each.exec_driver_sql(settings).one()) for each in connections} == {*before}
    for each in connections:
        each.close()


class Compression(PayloadCodec):
    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": b"zlib"}, data=zlib.compress(each.SerializeToString()))
            for each in payloads
        ]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]


@pytest.mark.parametrize("kind", ["sync-sqlite", "async-mysql-repeatable"])
def test_a_result_that_is_too_large_after_the_apps_codec_rolls_back(with_ledger, id, kind):
    results = iter([random.Random(1).randbytes(3 << 20).hex(), "x" * (3 << 20)])
    converter = DataConverter(payload_codec=Compression())
    store = with_ledger(kind, PLAIN, lambda _: next(results), data_converter=converter)
    with store.temporal.worker():
        failure = cause_of(store.temporal.client.start_workflow("Flow", 0, 20, id=id))
        assert (failure.type, store.ledger()) == ("PayloadTooLargeError", [])
        assert len(store.temporal.client.execute_workflow("Flow", 0, 20, id=id)) == 3 << 20


def test_a_result_that_only_encryption_makes_too_large_rolls_back(with_ledger, id):
    keys = {"one": "A" * 43 + "="}
    store = with_ledger(
        "sync-sqlite", PLAIN, lambda _: "x" * ((2 << 20) - 60), encryption_keys=keys
    )
    with store.temporal.worker():
        failure = cause_of(store.temporal.client.start_workflow("Flow", 0, 20, id=id))
    assert (failure.type, store.ledger()) == ("PayloadTooLargeError", [])


def test_a_large_result_is_stored_whole_on_mysql(with_ledger, id):
    store = with_ledger("sync-mariadb-repeatable", PLAIN, lambda _: "é" * 500_000)
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", 0, 20, id=id)
    assert store.sql("SELECT max(length(payload)) > 1000000 FROM tenuto_result") == [(1,)]


def test_an_attempt_that_its_workflow_has_left_running_commits(with_ledger, gate, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> None:
            post.start("charge")
            await hook.execute("until it has begun")
    """

    def hook(what):
        return gate(what) if what == "charge" else gate.reached.wait(60)

    store = with_ledger("sync-postgres", flow, hook)
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", id=id)
        gate.opened.set()
    assert store.ledger() == ["charge"]


def test_a_saga_fences_off_a_step_that_it_abandons(with_ledger, gate, id):
    flow = """
    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> None:
            abandon = workflow.ActivityCancellationType.ABANDON
            async with tenuto.Saga() as saga:
                saga.add_compensation(hook, "undo")
                await post.with_options(cancellation_type=abandon).execute("charge")
    """
    at_the_compensation = []

    def hook(what):
        gate(what) if what == "charge" else at_the_compensation.append(store.ledger())

    store = with_ledger("sync-postgres", flow, hook)
    with store.temporal.worker():
        handle = store.temporal.client.start_workflow("Flow", id=id)
        assert gate.reached.wait(60)
        handle.cancel()
        wait_until(lambda: "CANCEL_REQUESTED" in handle.fetch_history().to_json())
        gate.opened.set()
        cause_of(handle)
    assert at_the_compensation == [store.ledger()]
