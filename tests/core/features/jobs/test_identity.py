"""Each enqueue is itself, whatever else has had its id, and whatever reply is lost."""

import asyncio
import os
import sys
from collections import defaultdict

import pytest
from temporalio.client import WorkflowFailureError

import tenuto
from scripts.processes import wait_until
from scripts.proxy import DroppedError, Proxy
from tests.helpers import enqueue_many

runs, held = defaultdict(list), set()
ECHO = """
    @tenuto.activity(start_to_close_timeout=20)
    def echo(text: str) -> str:
        return text[:5]
"""


@tenuto.activity(start_to_close_timeout=30)
async def note(key: str, value: int, seconds: float = 0) -> int:
    runs[key].append(value)
    await asyncio.sleep(seconds)
    while key in held:
        await asyncio.sleep(0.02)
    return value


@tenuto.activity(start_to_close_timeout=30)
def length(text: str) -> int:
    return len(text)


def many(app, job, *columns):
    return tenuto.WorkflowHandle(app.client.run(enqueue_many(app, job, columns, {})))


def large_texts(count):
    return [os.urandom(400_000).hex() for _ in range(count)]


@pytest.mark.parametrize("is_running", [True, False], ids=["it goes on", "it closes"])
def test_a_debounced_call_whose_reply_is_lost_runs_once(
    temporal, make_temporal, server, id, is_running
):
    job, lost = note.with_options(id=id, debounce=0.05), []

    async def lose_a_reply(call):
        reply = await call.forward()
        if call.name.startswith("SignalWithStart") and not lost:
            lost.append(True)
            while 2 not in runs[id]:
                await asyncio.sleep(0.02)
            if not is_running:
                await temporal.aclient.get_workflow_handle(id).result()
            raise DroppedError
        return reply

    settings = temporal._application.settings
    temporal.client.enqueue(job, id, 1, 0.5)
    wait_until(lambda: runs[id])
    with Proxy(server.address, lose_a_reply) as proxy:
        caller = make_temporal(address=proxy.address, task_queue=settings.task_queue)
        assert caller.client.enqueue(job, id, 2, 1).result() == 2
    temporal.client.get_workflow_handle(id).result()
    assert runs[id] == [1, 2]


def test_a_repeat_runs_the_items_of_a_caller_that_died_between_parts(
    temporal, make_temporal, server, id
):
    async def lose_the_parts(call):
        if call.name == "SignalWorkflowExecution":
            raise DroppedError
        return await call.forward()

    job, texts, settings = (
        length.with_options(id=id),
        large_texts(3),
        temporal._application.settings,
    )
    with Proxy(server.address, lose_the_parts) as proxy:
        dying = make_temporal(address=proxy.address, task_queue=settings.task_queue, rpc_timeout=1)
        with pytest.raises(tenuto.UnavailableError):
            many(dying, job, texts)
    assert many(temporal, job, texts).result() == [800_000] * 3


def test_a_handle_cancels_its_own_job_and_no_later_one(temporal, id):
    job = note.with_options(id=id)
    first = temporal.client.enqueue(job.with_options(debounce=0), id, 1)
    first.result()
    second = temporal.client.enqueue(job.with_options(start_delay=1), id, 2)
    first.cancel()
    assert second.result() == 2


def test_a_handle_cancels_a_job_that_it_has_joined_in_a_later_run(temporal, id):
    job = note.with_options(id=id)
    held.add(id)
    first = temporal.client.enqueue(job.with_options(debounce=0), id, 1)
    wait_until(lambda: runs[id])
    temporal.client.enqueue(job.with_options(debounce=600), id, 2)
    held.remove(id)
    wait_until(lambda: first.describe().run_id != first.run_id)
    temporal.client.enqueue(job, id, 3).cancel()
    with pytest.raises(WorkflowFailureError):
        first.result()


@pytest.mark.parametrize("kind", ["django-postgres", "sync-sqlite"])
class TestThroughTheOutbox:
    @pytest.fixture
    def store(self, with_ledger, kind, no_quick_send):
        store = with_ledger(kind, ECHO)
        self.echo = sys.modules[store.app.registry.declared["echo"].function.__module__].echo
        with store.temporal.worker():
            yield store

    @pytest.mark.parametrize("timing", [{}, {"debounce": 0.1}])
    def test_the_job_that_had_the_id_ends_during_the_transaction(self, store, id, timing):
        job, client = self.echo.with_options(id=id), store.temporal.client
        with store.transaction() as outbox:
            handle = outbox.enqueue(job.with_options(**timing), "new")
            with tenuto.send_now():
                assert client.enqueue(job, "old").result() == "old"
        assert handle.result() == "new"

    def test_it_is_cancelled_during_the_transaction(self, store, id):
        job = self.echo.with_options(id=id, start_delay=600)
        old = store.temporal.client.enqueue(job, "old")
        with store.transaction() as outbox:
            handle = outbox.enqueue(job, "new")
            with tenuto.send_now():
                old.cancel()
            wait_until(lambda: old.describe().close_time)
        handle.cancel()
        wait_until(lambda: not store.sql("SELECT id FROM tenuto_outbox"))
        latest = store.temporal.client.get_workflow_handle(id)
        assert wait_until(lambda: latest.describe().close_time, seconds=10)
        assert latest.describe().run_id != old.run_id

    def test_later_jobs_have_had_the_id_by_the_time_that_it_is_asked(self, store, id):
        job, client = self.echo.with_options(id=id), store.temporal.client
        client.enqueue(job.with_options(start_delay=600), "first")
        handles = []
        for text in ("joins", "own"):
            with store.transaction() as outbox:
                handles.append(outbox.enqueue(job, text))
            wait_until(lambda: not store.sql("SELECT id FROM tenuto_outbox"))
            if text == "joins":  # Only now may the first one run.
                client.enqueue(job.with_options(debounce=0), "first")
            client.get_workflow_handle(id).result()
        client.enqueue(job, "last").result()
        assert [each.result() for each in handles] == ["first", "own"]

    def test_a_repeat_adds_no_items_to_the_job_that_it_joins(self, store, id):
        job = self.echo.with_options(id=id, start_delay=600)
        for _ in range(3):
            with store.transaction() as outbox:
                handle = outbox.enqueue_many(job, large_texts(2))
        wait_until(lambda: not store.sql("SELECT id FROM tenuto_outbox"))
        assert sum(each.ByteSize() for each in handle.fetch_history().events) < 1_200_000
        handle.terminate()
