import asyncio
import logging
import os
import re
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import tenuto
from scripts.processes import wait_until
from tenuto import Job
from tenuto._worker.checks.offline import check
from tests.helpers import Blocking, enqueue_many, logged, replay

QUICK = RetryPolicy(timedelta(milliseconds=10), 1)
KEYS = {"k": "A" * 43 + "="}
heard, told, faults, gates = defaultdict(list), defaultdict(list), {}, {}
inside = ContextVar("inside", default=None)


@dataclass
class Order:
    number: int


def trip(job, step):
    if faults.get((job.id, step)):
        faults[job.id, step] -= 1
        raise OSError(f"{step} is broken")


class Notes(tenuto.Hooks):
    def enqueued(self, job):
        trip(job, "enqueued")
        heard[job.id].append(job)

    @contextmanager
    def attempt(self, job):
        trip(job, "before")
        heard[job.id].append(job)
        token = inside.set(job.id)
        with suppress(Exception):
            yield
        inside.reset(token)
        trip(job, "after")

    def ended(self, job):
        trip(job, "ended")
        heard[job.id].append(job)
        told[f"context of {job.id}"].append(dict(tenuto.current_context()))
        if again := gates.pop((job.id, "again"), None):
            again()


@tenuto.activity(start_to_close_timeout=10)
def tell_support(job: Job) -> None:
    if job.id in gates:
        assert gates[job.id].wait(30)
    told[job.id].append(job)


@tenuto.activity(
    start_to_close_timeout=10,
    max_attempts=3,
    retry_on=ConnectionError,
    retry_policy=QUICK,
    on_failure=tell_support,
)
def ship(order: Order, failures: int = 0, **extra: str) -> str | None:
    if activity.info().attempt <= failures:
        raise ConnectionError("no route")
    return inside.get()


@tenuto.activity(start_to_close_timeout=30, auto_heartbeat=True, heartbeat_timeout=2)
async def linger(seconds: float) -> str | None:
    await asyncio.sleep(seconds)
    while (inside.get(), "held") in gates:
        await asyncio.sleep(0.02)
    return inside.get()


@tenuto.activity(start_to_close_timeout=10)
def weigh(data: bytes) -> int:
    return len(data)


@workflow.defn
class Shipping:
    @workflow.run
    async def run(self) -> str | None:
        return await ship.execute(Order(1))


@pytest.fixture(scope="module")
def temporal(make_temporal):
    app = make_temporal(hooks=[f"{__name__}.Notes"], encryption_keys=KEYS)
    with app.worker():
        yield app


def life_of(id):
    over = ("completed", "failed", "cancelled", "expired")
    wait_until(lambda: heard[id] and heard[id][-1].state in over, lambda: heard[id], 30)
    return [(job.state, job.attempt) for job in heard[id]]


@pytest.mark.parametrize("is_async", [False, True])
def test_hooks_follow_a_job_with_its_arguments_and_context(temporal, id, is_async):
    client = Blocking(temporal.aclient) if is_async else temporal.client
    with tenuto.bind_context(tenant="acme"):
        assert client.enqueue(ship.with_options(id=id), Order(7), 1, to="Oslo").result() == id
    assert life_of(id) == [("waiting", 0), ("running", 1), ("running", 2), ("completed", 2)]
    arguments = {"order": Order(7), "failures": 1, "to": "Oslo"}
    assert [(job.name, job.arguments) for job in heard[id]] == [("ship", arguments)] * 4
    assert (told[f"context of {id}"], told[id]) == ([{"tenant": "acme"}], [])


def test_on_failure_gets_the_job_and_holds_up_neither_its_result_nor_its_id(temporal, id):
    gates[id], job = threading.Event(), ship.with_options(id=id)
    with pytest.raises(WorkflowFailureError):
        temporal.client.enqueue(job, Order(7), 9).result()
    assert life_of(id)[-1] == ("failed", 3)
    assert temporal.client.enqueue(job, Order(8)).result() == id
    gates[id].set()
    arguments = {"order": Order(7), "failures": 9}
    failed = Job(id, "ship", arguments, 3, tenuto.JobState.FAILED, "ConnectionError: no route")
    assert wait_until(lambda: told[id]) == [failed]


def test_a_timeout_is_a_failure_too_and_a_call_can_choose_its_on_failure(temporal, id):
    options = {"start_to_close_timeout": 0.3, "max_attempts": 2, "retry_policy": QUICK}
    temporal.client.enqueue(linger.with_options(id=id, on_failure=tell_support, **options), 30)
    [job] = wait_until(lambda: told[id])
    assert (job.attempt, job.error) == (2, "TimeoutError: activity StartToClose timeout")
    temporal.client.enqueue(ship.with_options(id=f"{id}-2", on_failure=None), Order(7), 9)
    assert (life_of(f"{id}-2")[-1], told[f"{id}-2"]) == (("failed", 3), [])


@pytest.mark.parametrize(("delay", "attempt"), [(3600, 0), (None, 1)])
def test_a_cancelled_job(temporal, id, delay, attempt):
    handle = temporal.client.enqueue(linger.with_options(id=id, start_delay=delay), 30)
    wait_until(lambda: len(heard[id]) > attempt)
    handle.cancel()
    assert life_of(id)[-1] == ("cancelled", attempt)
    assert handle.state() == "cancelled"


def test_an_expired_job(temporal, id):
    temporal.client.enqueue(ship.with_options(id=id, start_delay=3600, expires=0.2), Order(7))
    assert (life_of(id), told[id]) == ([("waiting", 0), ("expired", 0)], [])


def test_if_enqueued_raises_nothing_is_enqueued(temporal, id):
    faults[id, "enqueued"] = 1
    with pytest.raises(OSError, match="enqueued is broken"):
        temporal.client.enqueue(ship.with_options(id=id), Order(7))
    with pytest.raises(tenuto.WorkflowNotFoundError):
        temporal.client.get_workflow_handle(id).describe()


@pytest.mark.parametrize(("step", "times"), [("before", 1), ("after", 9), ("ended", 1)])
def test_a_hook_that_fails_is_logged_and_changes_no_outcome(temporal, id, caplog, step, times):
    faults[id, step] = times
    assert temporal.client.enqueue(ship.with_options(id=id, max_attempts=1), Order(7)).result()
    assert life_of(id) == [("waiting", 0), ("running", 1), ("completed", 1)]
    logged(caplog, f"{step} is broken")


def test_no_body_runs_without_its_hook_whatever_retry_on_says(temporal, id):
    faults[id, "before"] = 3
    assert temporal.client.enqueue(ship.with_options(id=id), Order(7)).result() == id
    assert life_of(id) == [("waiting", 0), ("running", 2), ("completed", 2)]


def test_a_job_whose_arguments_barely_fit_still_ends(temporal, id):
    size = 2 * 1024 * 1024 - 1200
    assert temporal.client.enqueue(weigh.with_options(id=id), os.urandom(size)).result() == size
    assert life_of(id)[-1] == ("completed", 1)


def test_an_on_failure_keeps_its_options(temporal, id):
    options = {"max_attempts": 1, "on_failure": tell_support.with_options(summary="urgent")}
    handle = temporal.client.enqueue(ship.with_options(id=id, **options), Order(7), 9)
    wait_until(lambda: told[id])
    ending = temporal.client.get_workflow_handle(f"{id}/ending-{handle.run_id}").fetch_history()
    assert any(
        each.user_metadata.HasField("summary")
        for each in ending.events
        if each.activity_task_scheduled_event_attributes.activity_type.name == "tell_support"
    )


def test_inline_a_hook_that_enqueues_its_id_again_comes_to_an_end(make_temporal, id):
    class Again(tenuto.Hooks):
        def ended(self, job):
            heard[id].append(job.state)
            app.client.enqueue(
                weigh.with_options(id=id, debounce="1h", max_wait=1, expires=60), b""
            )

    app = make_temporal(in_tests="inline", hooks=Again)
    app.client.enqueue(weigh.with_options(id=id), b"")
    assert heard[id] == ["completed"] * 10


def test_ended_can_enqueue_the_same_id_again(temporal, id):
    job = linger.with_options(id=id)
    gates[id, "again"] = lambda: temporal.client.enqueue(job, 0.01)
    assert temporal.client.enqueue(job, 0).result() == id
    wait_until(lambda: len(heard[id]) == 6)
    assert heard[id][-1].arguments == {"seconds": 0.01}


def test_each_debounced_run_ends_with_its_own_arguments(temporal, id):
    job = linger.with_options(id=id, debounce=0)
    gates[id, "held"] = True
    temporal.client.enqueue(job, 0.01)
    wait_until(lambda: len(heard[id]) == 2)
    temporal.client.enqueue(job, 0)
    del gates[id, "held"]
    wait_until(lambda: len(heard[id]) == 6)
    assert {job.arguments["seconds"] for job in heard[id] if job.state == "completed"} == {0, 0.01}


def test_a_workflows_call_and_each_item_get_only_attempt(temporal, id):
    assert temporal.client.execute_workflow(Shipping.run, id=id) == id
    assert [(job.name, job.state) for job in heard[id]] == [("ship", "running")]
    job, id = ship.with_options(id=f"{id}-2"), f"{id}-2"
    temporal.client.run(enqueue_many(temporal, job, [[Order(1), Order(2)]], {"batch_size": 2}))
    assert [state for state, _ in life_of(id)] == ["waiting", "running", "running", "completed"]
    assert [job.arguments for job in heard[id]] == [
        {},
        {"order": Order(1)},
        {"order": Order(2)},
        {},
    ]


@pytest.mark.parametrize("had_hooks", [False, True])
def test_adding_or_removing_hooks_breaks_no_replay(make_temporal, id, had_hooks):
    before = make_temporal(hooks=[Notes()] * had_hooks)
    queue = before._application.settings.task_queue
    with before.worker():
        before.client.enqueue(ship.with_options(id=id), Order(1)).result()
        with pytest.raises(WorkflowFailureError):
            before.client.enqueue(ship.with_options(id=f"{id}-2"), Order(1), 9).result()
        wait_until(lambda: told[f"{id}-2"])
    after = make_temporal(hooks=[Notes] * (not had_hooks), task_queue=queue)
    replay(after, id)
    replay(after, f"{id}-2")


def test_one_line_tells_of_each_end_and_a_success_costs_nothing_more(make_temporal, id, caplog):
    caplog.set_level(logging.INFO, "tenuto.job")
    app = make_temporal()
    with app.worker():
        handle = app.client.enqueue(linger.with_options(id=id), 0.3)
        handle.result()
        app.client.enqueue(ship.with_options(id=f"{id}-2", on_failure=None), Order(1), 9)
        logged(caplog, f"{id}-2", "INFO")
    done, failed = (each.getMessage() for each in caplog.records if each.name == "tenuto.job")
    assert re.fullmatch(rf"Job linger '{id}' completed: it waited .+, and attempt 1 took .+", done)
    assert re.search(r"failed: .+ attempt 3 took .+\. ConnectionError: no route$", failed)
    assert len(handle.fetch_history().events) == 11


@pytest.mark.parametrize(
    ("source", "hooks", "said"),
    [
        ("class Own: ...", "Own", "subclasses of tenuto.Hooks"),
        ("class Own(tenuto.Hooks):\n async def ended(self, job): ...", "Own", "Own.ended is async"),
        ("class Own(tenuto.Hooks):\n def attempt(self, job): yield", "Own", "contextmanager"),
        (
            "a = declare(name='a')(lambda: 0)\nb = declare(on_failure=a)(lambda: 0)",
            "",
            "one argument",
        ),
    ],
)
def test_check_finds_mistakes(package, source, hooks, said):
    head = "import tenuto\ndeclare = lambda **o: tenuto.activity(start_to_close_timeout=5, **o)\n"
    name = package({"code.py": head + source})
    app = tenuto.Temporal(modules=name, hooks=hooks and f"{name}.code.{hooks}")
    assert said in " ".join(each.message for each in check(app._application))
