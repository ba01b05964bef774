import base64
import itertools
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import flask
import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError
from temporalio.plugin import SimplePlugin

import tenuto
import tenuto_flask
from scripts.processes import wait_until
from tenuto import Progress, ext
from tenuto._features.events import publisher
from tenuto._features.events.pages import Pages
from tests.helpers import Blocking, command

KEYS = {"one": base64.b64encode(bytes(32)).decode()}
may_end = threading.Event()


@tenuto.activity(start_to_close_timeout=60)
def answer(count: int, pause: float = 0, holds_the_last: bool = False) -> None:
    for number in range(count):
        if holds_the_last and number == count - 1:
            may_end.wait(50)
        tenuto.publish(f"SECRET {number}")
        time.sleep(pause)  # An LLM's pace.


@tenuto.activity(start_to_close_timeout=60, heartbeat_timeout=30)
def crunch() -> list:
    if activity.info().attempt == 1:
        activity.heartbeat("checkpoint")
    for done in itertools.count():
        tenuto.set_progress(done, None, "SECRET rows")
        if may_end.wait(0.0001):
            break
    tenuto.set_progress(7, 7, "SECRET end")
    if activity.info().attempt == 1:
        raise ConnectionError
    return list(activity.info().heartbeat_details)


@tenuto.activity(start_to_close_timeout=10)
async def stumble() -> None:
    tenuto.publish(["attempt", activity.info().attempt])
    if activity.info().attempt == 1:
        raise ConnectionError


@tenuto.activity(start_to_close_timeout=60)
def item(number: int) -> None:
    tenuto.set_progress(99)
    tenuto.publish(number)


@tenuto.activity(start_to_close_timeout=60, max_attempts=1)
def flood(size: int, count: int) -> None:
    for _ in range(count):
        tenuto.publish("x" * size)


@tenuto.activity(start_to_close_timeout=10, max_attempts=1)
def count_exactly() -> None:
    tenuto.set_progress(Decimal("12.5"), Fraction(133, 4), message=None)


@tenuto.activity(start_to_close_timeout=10)
def name_a_file() -> None:
    tenuto.set_progress(1, 2, "caf\udce9.jpg")


@workflow.defn
class Chat:
    def __init__(self):
        self.orders = []
        self.strays = []

    @workflow.run
    async def run(self, run: int = 0) -> list:
        while True:
            await workflow.wait_condition(lambda: self.orders)
            match self.orders.pop(0):
                case ["say", word]:
                    tenuto.publish(word)
                    tenuto.set_progress(run, message=word)
                case ["local", count]:
                    await answer.execute_local(count)
                case ["answer", count]:
                    await answer.execute(count)
                case ["map", count, size]:
                    await item.map(range(count), batch_size=size)
                case ["roll"]:
                    workflow.continue_as_new(run + 1)
                case ["end"]:
                    return self.strays

    @workflow.signal
    def do(self, orders: list) -> None:
        self.orders += orders

    @workflow.signal(dynamic=True)
    def stray(self, name: str, args: Sequence[RawValue]) -> None:
        self.strays.append(name)

    @workflow.query
    def leak(self) -> None:
        tenuto.publish("from a query")


@workflow.defn
class Retried:
    @workflow.run
    async def run(self) -> None:
        tenuto.publish(workflow.info().attempt)
        if workflow.info().attempt < 3:
            raise ApplicationError("again")


def chat(client, id, *orders):
    return client.start_workflow(Chat.run, id=id, start_signal="do", start_signal_args=[[*orders]])


def values(events):
    return [event.value for event in events]


def signals_in(handle):
    events = handle.fetch_history().events
    return sum(each.HasField("workflow_execution_signaled_event_attributes") for each in events)


def log_of(temporal, handle):
    return temporal.client.get_workflow_handle(f"tenuto-events:{handle.run_id}")


@pytest.fixture(scope="module")
def temporal(make_temporal):
    app = make_temporal(encryption_keys=KEYS)
    with app.worker():
        yield app


def test_tokens_arrive_in_order_while_they_are_made_and_stay_secret(temporal):
    may_end.clear()
    handle = temporal.client.enqueue(answer, 2000, 0.002, True)
    events = handle.events(timeout=40)
    first = next(events)
    assert not handle.describe().close_time
    may_end.set()
    assert values([first, *events]) == [f"SECRET {number}" for number in range(2000)]
    log = log_of(temporal, handle)
    assert (signals_in(handle), 0 < signals_in(log) < 200) == (0, True)
    assert not any(b"SECRET" in e.SerializeToString() for e in log.fetch_history().events)


@pytest.mark.parametrize("cache", [0, 100])
def test_a_reader_goes_on_from_any_event_across_runs(make_temporal, id, cache):
    app = make_temporal(worker_options={"max_cached_workflows": cache})
    with app.worker():
        handle = chat(app.client, id, ["say", "a"], ["local", 2], ["answer", 1], ["roll"])
        live = handle.events()
        seen = [next(live) for _ in range(4)]
        for orders in ([["roll"]], [["say", "b"], ["roll"]], [["say", "c"], ["end"]]):
            wait_until(lambda: handle.describe().run_id != handle.run_id)
            before = handle.describe().run_id
            handle.signal(Chat.do, orders)
            wait_until(lambda b=before: (d := handle.describe()).run_id != b or d.close_time)
        seen += live
        assert values(seen) == ["a", "SECRET 0", "SECRET 1", "SECRET 0", "b", "c"]
        assert [each.id for each in seen] == sorted({each.id for each in seen})
        later = app.client.get_workflow_handle(id)
        for index, event in enumerate(seen, 1):
            assert list(later.events(event.id)) == seen[index:]
        assert Blocking(app.aclient).get_workflow_handle(id).events() == seen
        assert handle.result() == []
        assert "0 failed" in command(app, "replay", "--query", f"WorkflowId = '{id}'")


def test_ids_grow_when_a_workflow_is_retried_or_its_id_is_used_again(temporal, id):
    policy = RetryPolicy(initial_interval=0.1)
    first = list(temporal.client.start_workflow(Retried.run, id=id, retry_policy=policy).events())
    assert values(first) == [1, 2, 3]
    assert list(temporal.client.get_workflow_handle(id).events()) == first
    chat(temporal.client, id, ["say", "new"], ["end"])
    assert values(temporal.client.get_workflow_handle(id).events(first[-1].id)) == ["new"]


def test_a_hot_loop_keeps_the_history_short_and_its_own_heartbeat(temporal):
    may_end.clear()
    handle = temporal.client.enqueue(crunch)
    began = wait_until(handle.progress)
    wait_until(lambda: handle.progress().done > began.done + 1000)
    wait_until(lambda: "SECRET rows" in command(temporal, "describe", handle.id))
    may_end.set()
    assert handle.result() == ["checkpoint"]
    assert handle.progress() == Progress(7, 7, "SECRET end")
    assert signals_in(log_of(temporal, handle)) < 100


def test_progress_outlasts_its_run(temporal, id):
    handle = chat(temporal.client, id, ["answer", 3], ["say", "done"], ["roll"])
    wait_until(lambda: handle.describe().run_id != handle.run_id)
    assert handle.progress() == Progress(0, None, "done")
    with pytest.raises(WorkflowQueryFailedError):
        handle.query(Chat.leak)
    with pytest.raises(tenuto.WaitTimeoutError):
        list(handle.events(timeout=1))


def test_a_retried_activitys_events_follow_those_of_its_earlier_attempt(temporal):
    assert values(temporal.client.enqueue(stumble).events()) == [["attempt", 1], ["attempt", 2]]


@pytest.mark.parametrize(("count", "size"), [(5, 1), (510, 1), (1200, 2)])
def test_a_maps_items_publish_to_its_workflow_and_leave_it_the_progress(temporal, id, count, size):
    handle = chat(temporal.client, id, ["map", count, size], ["end"])
    assert sorted(values(handle.events())) == list(range(count))
    assert handle.progress() == Progress(count, count, "item")


def test_any_real_number_is_progress(temporal):
    job = count_exactly.enqueue()
    job.result()
    assert job.progress() == Progress(12.5, 33.25, "")


def test_a_file_name_that_is_no_unicode_is_a_message_too(temporal):
    job = name_a_file.enqueue()
    job.result()
    assert job.progress() == Progress(1, 2, "caf?.jpg")


async def test_a_stream_asks_again_after_a_failed_query(temporal, monkeypatch):
    read, failures = Pages._page, [WorkflowQueryFailedError("An old worker")]

    async def once_failing(self, *args):
        if failures:
            raise failures.pop()
        return await read(self, *args)

    monkeypatch.setattr(Pages, "_page", once_failing)
    job = await temporal.aclient.enqueue(answer, 1)
    stream = await ext.Replies(temporal).aevents(job.id, None)
    assert b"SECRET 0" in b"".join([chunk async for chunk in stream])


def test_a_lost_reply_doubles_no_event(make_temporal, monkeypatch):
    append, lost = publisher.append, []

    async def unconfirmed(*args):
        await append(*args)
        lost.append(None)
        if len(lost) % 2:
            raise publisher.RPCError("lost", publisher.RPCStatusCode.UNAVAILABLE, b"")
        may_end.set()

    may_end.clear()
    monkeypatch.setattr(publisher, "append", unconfirmed)
    app = make_temporal()
    with app.worker():
        events = values(app.client.enqueue(answer, 100, 0.01, True).events())
    assert events == [f"SECRET {number}" for number in range(100)]
    assert len(lost) > 2


def test_many_readers_on_many_threads_all_get_everything(temporal):
    id = temporal.client.enqueue(answer, 200, 0.01).id
    with ThreadPoolExecutor(100) as threads:
        reads = threads.map(
            lambda _: values(temporal.client.get_workflow_handle(id).events()), range(100)
        )
    assert list(reads) == [[f"SECRET {number}" for number in range(200)]] * 100


def test_large_events_come_in_pages_and_past_a_limit_are_refused(temporal):
    assert values(temporal.client.enqueue(flood, 200_000, 30).events()) == ["x" * 200_000] * 30
    for size, count in ((300_000, 1), (200_000, 60)):
        with pytest.raises(WorkflowFailureError) as raised:
            temporal.client.enqueue(flood, size, count).result()
        assert raised.value.cause.cause.type == "PayloadTooLargeError"


def test_a_plain_call_tells_nobody_and_a_view_is_refused():
    assert answer(2) is item(1) is None
    with pytest.raises(tenuto.TenutoError, match="only in a workflow or an activity"):
        tenuto.publish("hello")
    with pytest.raises(ValueError, match="done must be finite"):
        tenuto.set_progress(float("nan"))
    with pytest.raises(TypeError, match="total must be a number"):
        tenuto.set_progress(1, "ten")


@workflow.defn
class AsksAPlugin:
    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity("of_a_plugin", 7, start_to_close_timeout=timedelta(1))


def test_a_plugins_activity_is_one_like_any_other(server, id):
    @activity.defn
    def of_a_plugin(number: int) -> None:
        tenuto.publish([number, flask.current_app.name])

    plugin, web = SimplePlugin("adds", activities=[of_a_plugin]), flask.Flask("shop")
    app = tenuto_flask.Temporal(
        web, address=server.address, task_queue=id, modules=__name__, plugins=[plugin]
    )
    with web.app_context(), app.worker():
        handle = app.client.start_workflow(AsksAPlugin.run, id=id)
        assert values(handle.events(timeout=10)) == [[7, "shop"]]
