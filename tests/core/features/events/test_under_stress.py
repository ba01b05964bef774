"""Events are kept in a log beside their workflow, so they outlast its limits and its troubles."""

import asyncio
import itertools
import os
import time

import pytest
from temporalio import activity, workflow
from temporalio.api.workflowservice import v1 as api
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

import tenuto
from scripts.processes import wait_until
from scripts.proxy import Proxy
from tenuto import ext
from tests.core.features.events.test_events import signals_in, values
from tests.helpers import logged


@tenuto.activity(start_to_close_timeout=60)
def stream(first: int, count: int) -> None:
    for number in range(first, first + count):
        tenuto.publish(number)
        time.sleep(0.3 if number % 50 == 0 else 0)  # Long enough for a batch to go.


@tenuto.activity(start_to_close_timeout=60, retry_policy=RetryPolicy(0.01, 1))
def bulky(size: int, count: int, attempts: int) -> None:
    for _ in range(count):
        tenuto.publish(os.urandom(size // 2).hex())
    if activity.info().attempt < attempts:
        raise ConnectionError


@tenuto.activity(start_to_close_timeout=10, max_attempts=1)
def give_up() -> None:
    tenuto.publish("my last words")
    raise ConnectionError


@workflow.defn
class Talk:
    def __init__(self):
        self.heard = []

    @workflow.run
    async def run(self, how: str, answers: int = 1) -> None:
        for answer in range(answers):
            tenuto.publish(f"answer {answer}")
            await stream.execute(100 * answer + 1, 100)
        if how == "stuck":
            tenuto.publish("about to break")
            await workflow.sleep(0.01)
            raise KeyError("a bug")
        if how == "local":
            with pytest.raises(FailureError):
                await give_up.execute_local()
        await workflow.wait_condition(lambda: how != "open" or self.heard)
        tenuto.publish(f"the end, having heard {self.heard}")

    @workflow.signal
    def tell(self, word: str) -> None:
        self.heard.append(word)


def answers(count):
    return [x for n in range(count) for x in (f"answer {n}", *range(100 * n + 1, 100 * n + 101))]


def test_a_long_chat_adds_nothing_to_its_history(temporal, id, monkeypatch):
    monkeypatch.setattr("tenuto._features.events.log._LONG_HISTORY", 60)
    handle = temporal.client.start_workflow(Talk.run, "chat", 10, id=id)
    events = list(handle.events())
    assert values(events) == [*answers(10), "the end, having heard []"]
    assert signals_in(handle) == 0
    assert list(handle.events(events[500].id)) == events[501:]


def test_large_events_of_several_attempts_add_nothing_to_the_history(temporal):
    job = temporal.client.enqueue(bulky, 250_000, 8, 3)
    job.result()
    assert sum(1 for _ in job.events()) == 8 * 3
    assert sum(event.ByteSize() for event in job.fetch_history().events) < 100_000


def test_a_stuck_workflows_earlier_events_can_be_read(temporal, id, caplog):
    handle = temporal.client.start_workflow(Talk.run, "stuck", id=id)
    logged(caplog, "is stuck")
    wanted = [*answers(1), "about to break"]
    assert values(itertools.islice(handle.events(timeout=20), len(wanted))) == wanted
    handle.terminate()
    assert values(handle.events(timeout=20)) == wanted


def test_a_local_activity_that_fails_keeps_its_events(temporal, id):
    handle = temporal.client.start_workflow(Talk.run, "local", 0, id=id)
    assert values(handle.events()) == ["my last words", "the end, having heard []"]


def test_what_a_discarded_task_published_is_never_read(make_temporal, server, id):
    harmed = []

    async def signal_first(call):
        """The server refuses to close a run that has a new signal, so the task runs again."""
        if call.name == "RespondWorkflowTaskCompleted" and not harmed:
            done = api.RespondWorkflowTaskCompletedRequest.FromString(call.request)
            if done.commands[-1].HasField("complete_workflow_execution_command_attributes"):
                harmed.append(True)
                await direct.aclient.get_workflow_handle(id).signal("tell", "wait")
        return await call.forward()

    direct = make_temporal()
    with Proxy(server.address, signal_first) as proxy:
        app = make_temporal(address=proxy.address)
        with app.worker():
            handle = app.client.start_workflow(Talk.run, "chat", 0, id=id)
            assert values(handle.events()) == ["the end, having heard ['wait']"]


def test_a_log_that_was_terminated_is_continued_by_another(temporal, id):
    handle = temporal.client.start_workflow(Talk.run, "open", id=id)
    events = handle.events(timeout=20)
    assert values(itertools.islice(events, 101)) == answers(1)
    temporal.client.get_workflow_handle(f"tenuto-events:{handle.run_id}").terminate()
    handle.signal(Talk.tell, "go")
    handle.result()  # The reader learns of both ends in one look.
    assert values(events) == ["the end, having heard ['go']"]
    assert values(handle.events()) == [*answers(1), "the end, having heard ['go']"]


def test_the_log_closes_after_its_workflow(temporal, id, monkeypatch):
    monkeypatch.setattr("tenuto._features.events.log._FIRST_LOOK", 0.1)
    handle = temporal.client.start_workflow(Talk.run, "chat", id=id)
    handle.result()
    temporal.client.get_workflow_handle(f"tenuto-events:{handle.run_id}").result()
    assert len(list(handle.events())) == 102


def test_reading_stores_no_payload(make_temporal, tmp_path):
    app = make_temporal(payload_storage=tmp_path)
    with app.worker():
        job = app.client.enqueue(bulky, 250_000, 8, 1)
        job.result()
        stored = set(tmp_path.rglob("*"))
        assert len(list(job.events())) == 8
    assert set(tmp_path.rglob("*")) == stored


def test_a_stream_keeps_its_times_while_no_worker_answers(make_temporal, id, monkeypatch):
    monkeypatch.setattr("tenuto._http.events._KEEP_ALIVE_SECONDS", 0.2)
    app = make_temporal()
    with app.worker():
        handle = app.client.start_workflow(Talk.run, "open", id=id)
        wait_until(lambda: len(handle.fetch_history().events) > 9)
    monkeypatch.setattr("tenuto._http.events._LONGEST_LOOK_SECONDS", 3600)
    chunks = iter(ext.Replies(app).events(id, None))

    assert list(itertools.islice(chunks, 4))[1:] == [b": keep-alive\n\n"] * 3
    with app.worker():
        assert any(b"answer 0" in chunk for chunk in chunks)
        handle.terminate()


@workflow.defn(sandboxed=False)  # Twenty imports of this module at once would outlast their tasks.
class Counting:
    may_go_on = False

    @workflow.run
    async def run(self) -> None:
        tenuto.publish("begun")
        await workflow.wait_condition(lambda: self.may_go_on)
        tenuto.publish("signalled")
        await workflow.sleep(0.01)

    @workflow.signal
    def go_on(self) -> None:
        self.may_go_on = True

    @workflow.query
    def is_signalled(self) -> bool:
        return self.may_go_on


async def test_a_query_that_overtakes_a_task_loses_none_of_its_events(make_temporal, id):
    app = make_temporal(worker_options={"sticky_queue_schedule_to_start_timeout": 1})
    async with app.worker():
        runs = [await app.aclient.start_workflow(Counting.run, id=f"{id}-{n}") for n in range(20)]
        for each in runs:
            await each.query(Counting.is_signalled)
    asking = [asyncio.create_task(each.query(Counting.is_signalled, timeout=60)) for each in runs]
    await asyncio.wait(asking, timeout=3)  # They must be in the queue before the tasks.
    for each in runs:
        await each.signal(Counting.go_on)
    async with make_temporal(task_queue=app._application.settings.task_queue).worker():
        await asyncio.gather(*asking)
        for each in runs:
            events = [event.value async for event in each.events(timeout=20)]
            assert events == ["begun", "signalled"]
