import asyncio
import dataclasses
import threading
import time
import uuid
from contextlib import asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import CancelledError
from temporalio.testing import ActivityEnvironment

import tenuto
from scripts.processes import wait_until
from tests.helpers import PROMPT_BEATS, logged

QUICKLY = {
    "start_to_close_timeout": 60,
    "retry_policy": RetryPolicy(timedelta(milliseconds=10), maximum_attempts=3),
    "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
}
BEATING = {**QUICKLY, "auto_heartbeat": True, "heartbeat_timeout": 2}
events = []
released = threading.Event()


class DeclinedError(Exception):
    pass


class StolenCardError(DeclinedError):
    pass


@tenuto.activity(**BEATING)
def long_job() -> list:
    info = activity.info()
    if info.attempt == 1:
        activity.heartbeat("checkpoint")
    if info.attempt == 2:
        activity.wait_for_cancelled_sync(4.5)  # Over twice the heartbeat timeout.
    events.append((list(info.heartbeat_details), activity.is_cancelled()))
    if info.attempt < 3:
        raise ConnectionError


@tenuto.activity(**BEATING)
def payment() -> None:
    events.append("began")
    while not activity.is_cancelled():
        time.sleep(0.01)
    time.sleep(0.05)
    events.append("reached a safe point")
    raise CancelledError


@tenuto.activity(**QUICKLY, non_retryable=(DeclinedError,))
def declined() -> None:
    events.append("tried")
    raise StolenCardError("reported stolen")


@tenuto.activity(**QUICKLY)
def keyed() -> None:
    events.append(tenuto.idempotency_key())
    if activity.info().attempt == 1:
        raise ConnectionError


@tenuto.activity(**QUICKLY)
async def blocker() -> None:
    released.wait(30)


@workflow.defn
class Run:
    @workflow.run
    async def run(self, name: str) -> None:
        await globals()[name].execute()


@workflow.defn
class Keys:
    @workflow.run
    async def run(self) -> None:
        await keyed.with_options(activity_id="same").execute()
        await keyed.with_options(activity_id="same").execute()
        await keyed.execute_local()


@pytest.fixture(scope="module")
def temporal(make_temporal):
    app = make_temporal(worker_options=PROMPT_BEATS)
    with app.worker():
        yield app


@pytest.fixture(autouse=True)
def _forget():
    events.clear()


def test_a_long_activity_keeps_its_checkpoint_and_does_not_time_out(temporal, id):
    temporal.client.execute_workflow(Run.run, "long_job", id=id, timeout=60)
    assert events == [([], False), (["checkpoint"], False), (["checkpoint"], False)]


def test_blocking_code_learns_of_a_cancellation_and_is_not_interrupted(temporal, id):
    handle = temporal.client.start_workflow(Run.run, "payment", id=id)
    wait_until(lambda: events)
    handle.cancel()
    with pytest.raises(WorkflowFailureError) as caught:
        handle.result()
    assert isinstance(caught.value.cause, CancelledError)
    assert events == ["began", "reached a safe point"]


def test_a_dead_worker_is_noticed_by_its_heartbeat(project, id):
    source = """
        import os, time, tenuto
        from temporalio import activity, workflow
        temporal = tenuto.Temporal(modules="main")

        @tenuto.activity(start_to_close_timeout=3600, auto_heartbeat=True, heartbeat_timeout=2)
        def job() -> int:
            print("began")
            time.sleep(int(os.environ["NAP"]))
            return activity.info().attempt

        @workflow.defn
        class Job:
            @workflow.run
            async def run(self) -> int:
                return await job.execute()
    """
    command = ("tenuto", "--app", "main:temporal", "worker")
    first = project.write({"main.py": source}).start(*command, NAP="3600")
    handle = project.client.start_workflow("Job", id=id, task_queue=project.queue)
    first.wait_for("began").kill()
    project.start(*command, NAP="0")
    assert handle.result(timeout=60) == 2


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_clean_up_is_shielded_from_cancellation(make_temporal, package, id, kind):
    class SlowToClose:
        def provides(self, parameter):
            return True

        def attempt(self):
            return self.threaded() if kind == "def" else self.on_loop()

        @contextmanager
        def threaded(self):
            yield str
            events.append("closing")
            wait_until(activity.is_cancelled)
            time.sleep(0.05)
            events.append("closed")

        @asynccontextmanager
        async def on_loop(self):
            yield str
            events.append("closing")
            await activity.wait_for_cancelled()
            await asyncio.sleep(0.05)
            events.append("closed")

    source = f"""
        import tenuto
        from temporalio import workflow
        @tenuto.activity(start_to_close_timeout=60, auto_heartbeat=True, heartbeat_timeout=2,
                         no_thread_cancel_exception=False)
        {kind} job(resource=tenuto.INJECTED): ...
        @workflow.defn
        class Job:
            @workflow.run
            async def run(self) -> None:
                waiting = workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
                await job.with_options(cancellation_type=waiting).execute()
    """
    modules = package({"job.py": source})
    app = make_temporal(modules=modules, container=SlowToClose(), worker_options=PROMPT_BEATS)
    with app.worker():
        handle = app.client.start_workflow("Job", id=id)
        wait_until(lambda: events)
        handle.cancel()
        wait_until(lambda: "closed" in events, seconds=20)
    assert events == ["closing", "closed"]


def test_non_retryable_covers_subclasses(temporal, id, caplog):
    with pytest.raises(WorkflowFailureError) as caught:
        temporal.client.execute_workflow(Run.run, "declined", id=id)
    failure = caught.value.cause.cause
    assert (failure.type, failure.message, events) == (
        "StolenCardError",
        "reported stolen",
        ["tried"],
    )
    assert 'raise StolenCardError("reported stolen")' in failure.failure.stack_trace
    assert "is not retried" in logged(caplog, id, "WARNING").getMessage()


def test_the_idempotency_key_is_per_call_not_per_attempt(temporal, id):
    for _ in range(2):
        temporal.client.execute_workflow(Keys.run, id=id)
    assert events[::2] == events[1::2]
    assert len({uuid.UUID(key) for key in events}) == 6
    with pytest.raises(tenuto.TenutoError, match="only in an activity"):
        tenuto.idempotency_key()


def test_the_idempotency_keys_recipe_never_changes():
    environment = ActivityEnvironment()
    environment.info = dataclasses.replace(
        environment.info,
        namespace="shop",
        workflow_run_id="run",
        activity_type="pay",
        activity_id="1",
        scheduled_time=datetime(2026, 1, 1, tzinfo=UTC),
    )
    assert environment.run(tenuto.idempotency_key) == "2927ca63-5799-48dd-a8f4-f2e9746cfbc4"


def test_the_watchdog_names_an_activity_while_it_blocks_the_loop(temporal, id, caplog):
    handle = temporal.client.start_workflow(Run.run, "blocker", id=id)
    try:
        warning = logged(caplog, "has blocked the event loop", "WARNING").getMessage()
    finally:
        released.set()
    handle.result()
    assert f"{__name__}.blocker" in warning
    assert "released.wait(30)" in warning
