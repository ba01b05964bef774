import threading
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import activity, exceptions
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

import tenuto
from scripts.processes import wait_until
from tests.helpers import Blocking, command, enqueue_many, replay

begun, gates = defaultdict(list), {}


@tenuto.activity(start_to_close_timeout=60)
def note(key: str, pause: float | None = None) -> None:
    begun[key].append(activity.info().started_time)
    if key in gates:
        assert gates[key].wait(50)
    if pause:
        raise ApplicationError("again", next_retry_delay=timedelta(seconds=pause))


def end_of(handle):
    with pytest.raises(WorkflowFailureError):
        handle.result()
    return handle.state()


def until(time):
    wait_until(lambda: datetime.now(UTC) > time)


@pytest.mark.parametrize("option", ["schedule_to_start_timeout", "schedule_to_close_timeout"])
def test_a_timeout_counts_from_when_the_job_was_due(make_temporal, id, option):
    app, job = make_temporal(), note.with_options(**{option: 2})
    late = app.client.enqueue(job.with_options(id=id), id)
    delayed = app.client.enqueue(job.with_options(start_delay=5), f"{id}-2")
    until(datetime.now(UTC) + timedelta(seconds=2))
    with app.worker():
        with pytest.raises(WorkflowFailureError) as raised:
            late.result()
        delayed.result()
    assert isinstance(raised.value.cause.cause, exceptions.TimeoutError)
    assert (begun[id], len(begun[f"{id}-2"])) == ([], 1)
    replay(app, id)


def test_a_job_expires_with_no_worker_and_only_its_id_retries_it(make_temporal, id):
    app = make_temporal()
    handle = app.client.enqueue(note.with_options(id=id, expires="200ms"), id)
    until(datetime.now(UTC) + timedelta(seconds=0.2))
    with app.worker():
        assert (end_of(handle), begun[id]) == ("expired", [])
        query = f"WorkflowId = '{id}' AND ExecutionStatus = 'Failed'"
        wait_until(lambda: app.client.count_workflows(query).count)
        assert "0 jobs" in command(app, "retry", "--query", query, "--yes")
        command(app, "retry", id)
        app.client.get_workflow_handle(id).result()
    assert len(begun[id]) == 1


def test_no_retry_begins_after_the_expiry(temporal, id):
    last = datetime.now(UTC) + timedelta(seconds=3)
    assert end_of(temporal.client.enqueue(note.with_options(expires=last), id, 0.4)) == "expired"
    assert begun[id]
    assert max(begun[id]) < last


@pytest.mark.parametrize("behind", ["a slot", "a semaphore"])
def test_it_expires_while_it_waits_its_turn(make_temporal, id, behind):
    app, gates[id] = make_temporal(concurrency=1), threading.Event()
    job = note.with_options(semaphore=tenuto.Semaphore(id) if behind == "a semaphore" else None)
    with app.worker():
        first = app.client.enqueue(job, id)
        wait_until(lambda: begun[id])
        second = app.client.enqueue(job.with_options(id=id, expires=1), f"{id}-2")
        assert end_of(second) == "expired"
        gates[id].set()
        first.result()
        app.client.enqueue(job, f"{id}-3").result()
    assert begun[f"{id}-2"] == []
    replay(app, id)


def test_an_attempt_that_has_begun_may_finish_and_no_further_item_begins(temporal, id):
    gates[id], last = threading.Event(), datetime.now(UTC) + timedelta(seconds=3)
    job = note.with_options(expires=last)
    single = temporal.client.enqueue(job, id)
    many = enqueue_many(temporal, job, [[id, f"{id}-2"]], {"batch_size": 2})
    many = tenuto.WorkflowHandle(temporal.client.run(many))
    until(last)
    gates[id].set()
    assert (single.result(), end_of(many), begun[f"{id}-2"]) == (None, "expired", [])


def test_a_schedules_job_expires_from_its_own_start(temporal, id):
    schedule = temporal.client.set_schedule(id, note.with_options(expires=2), id, every="1d")
    until(datetime.now(UTC) + timedelta(seconds=2))
    schedule.trigger()
    assert wait_until(lambda: begun[id])
    schedule.delete()


@pytest.mark.parametrize("is_async", [False, True])
def test_the_states_of_a_job(temporal, id, is_async):
    client = Blocking(temporal.aclient) if is_async else temporal.client
    gates[id] = threading.Event()
    handle = client.enqueue(note.with_options(id=id), id, 3600)
    wait_until(lambda: begun[id])
    assert handle.state() is tenuto.JobState.RUNNING
    gates[id].set()
    wait_until(lambda: handle.state() == "retrying")
    handle.terminate()
    waiting = client.enqueue(note.with_options(id=id, start_delay=3600), id)
    assert (handle.state(), waiting.state()) == ("terminated", "waiting")
    done = client.enqueue(note, id)
    done.result()
    failed = client.enqueue(note.with_options(retry_policy=RetryPolicy(maximum_attempts=1)), id, 1)
    assert (done.state(), end_of(failed)) == ("completed", "failed")


def test_a_debounced_call_is_not_lost_to_an_earlier_ones_expiry(temporal, id):
    gates[id], held = threading.Event(), note.with_options(semaphore=tenuto.Semaphore(id))
    temporal.client.enqueue(held, id)
    wait_until(lambda: begun[id])
    job, last = held.with_options(id=id, debounce=0), datetime.now(UTC) + timedelta(seconds=4)
    temporal.client.enqueue(job.with_options(expires=last), f"{id}-early")
    wait_until(lambda: "waits for" in command(temporal, "describe", id))
    handle = temporal.client.enqueue(job.with_options(expires="1h"), f"{id}-late")
    until(last + timedelta(seconds=1))
    gates[id].set()
    handle.result()
    assert len(begun[f"{id}-late"]) == 1


def test_lateness_counts_for_debounced_jobs_and_many_items_and_not_for_retries(make_temporal, id):
    app, job = make_temporal(), note.with_options(schedule_to_start_timeout=2)
    debounced = app.client.enqueue(job.with_options(id=id, debounce=0), id)
    many = tenuto.WorkflowHandle(app.client.run(enqueue_many(app, job, [[id]], {})))
    patient = app.client.enqueue(job.with_options(schedule_to_start_timeout=60), f"{id}-2")
    until(datetime.now(UTC) + timedelta(seconds=2))
    with app.worker():
        assert (end_of(debounced), end_of(many), patient.result()) == ("failed", "failed", None)
    events = patient.fetch_history().events
    calls = (each.activity_task_scheduled_event_attributes for each in events)
    assert [c.schedule_to_start_timeout.seconds for c in calls if c.activity_id] == [60]


def test_inline_an_expired_job_raises_as_a_real_one_does(make_temporal, id):
    app, job = make_temporal(in_tests="inline"), note.with_options(expires=0)
    many = app.client.run(enqueue_many(app, job, [[id, id]], {"return_exceptions": True}))
    for handle in (app.client.enqueue(job, id), tenuto.WorkflowHandle(many)):
        with pytest.raises(WorkflowFailureError) as raised:
            handle.result()
        assert (raised.value.cause.type, handle.state()) == ("tenuto.Expired", "expired")
