"""While an activity is paused, none of its attempts begins, and waiting costs it nothing."""

import collections
import re
import threading
from datetime import timedelta

import grpc
import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import tenuto
from scripts.processes import wait_until
from tenuto._features.limits import pauses
from tests.helpers import answer, command, enqueue_many

attempts, gates = collections.defaultdict(list), {}


@tenuto.activity(start_to_close_timeout=60, max_attempts=1, aliases=("ring",))
def call(name: str, fails: bool = False) -> str:
    attempts[name].append(activity.info().attempt)
    if name in gates:
        assert gates[name].wait(60)
    if fails:
        raise ConnectionError
    return name


@tenuto.activity(start_to_close_timeout=10)
def other() -> str:
    return "done"


@workflow.defn
class Order:
    @workflow.run
    async def run(self, name: str) -> str:
        await other.execute()
        return await call.execute(name)


def is_held(handle):
    pending = handle.describe().raw_description.pending_activities
    return any(each.paused and not each.HasField("last_started_time") for each in pending)


@pytest.mark.parametrize("keys", [None, {"one": "A" * 43 + "="}], ids=["plain", "encrypted"])
def test_new_and_waiting_calls_are_held_across_a_restart(make_temporal, id, keys):
    app = make_temporal(concurrency=1, encryption_keys=keys)
    names = [f"{id}-{each}" for each in ("waiting", "new", "step")]
    handles = [app.client.enqueue(call, names[0])]
    assert "No attempt of it is running" in command(app, "pause", "call")
    for round in range(2):
        with app.worker():
            if not round:
                handles.append(app.client.enqueue(call, names[1]))
                handles.append(app.client.start_workflow(Order.run, names[2], id=id))
            wait_until(lambda: all(map(is_held, handles)))
            assert app.client.enqueue(other).result() == "done"  # The one slot is free.
    assert [handles[0].state(), handles[1].state()] == ["paused", "paused"]
    assert "Its activity call is paused" in command(app, "describe", id)
    with app.worker():
        assert answer(app, "status", status=1)["paused"] == ["call"]
        assert [attempts[name] for name in names] == [[], [], []]
        assert "which 3 runs had waited for" in command(app, "resume", "ring")
        assert [each.result() for each in handles] == names
        assert "Nothing needs attention" in command(app, "status")
    assert [attempts[name] for name in names] == [[1], [1], [1]]


def test_a_running_attempt_is_named_and_its_retries_keep_their_number(make_temporal, id):
    app, gates[id] = make_temporal(), threading.Event()
    quick = RetryPolicy(initial_interval=timedelta(milliseconds=10))
    with app.worker():
        job = call.with_options(id=id, max_attempts=3, retry_policy=quick)
        handle = app.client.enqueue(job, id, True)
        wait_until(lambda: attempts[id] and id in command(app, "list", "--type", "call"))
        assert answer(app, "pause", "call") == {"paused": "call", "running": [id]}
        gates[id].set()
        wait_until(lambda: is_held(handle))
        assert attempts[id] == [1]
        command(app, "resume", "call")
        with pytest.raises(WorkflowFailureError):
            handle.result()
    assert len(attempts[id]) == 3


def test_a_batch_stops_between_two_items(make_temporal, id):
    app, names = make_temporal(), [f"{id}-{number}" for number in range(4)]
    gates[names[1]] = threading.Event()
    with app.worker():
        app.client.run(enqueue_many(app, call.with_options(id=id), [names], {"batch_size": 4}))
        handle = app.client.get_workflow_handle(id)
        wait_until(lambda: attempts[names[1]])
        assert answer(app, "pause", "call")["running"] == [id]
        gates[names[1]].set()
        wait_until(lambda: is_held(handle))
        assert [len(attempts[name]) for name in names] == [1, 1, 0, 0]
        command(app, "resume", "call")
        assert handle.result() == names
    assert [attempts[name] for name in names] == [[1]] * 4


def test_a_held_job_can_be_cancelled_and_a_broken_resume_is_noticed(make_temporal, id):
    app = make_temporal()
    command(app, "pause", "call")
    with app.worker():
        dropped, left = (app.client.enqueue(call, f"{id}-{each}") for each in "ab")
        wait_until(lambda: is_held(dropped) and is_held(left))
        dropped.cancel()
        wait_until(lambda: dropped.state() == "cancelled")
        app.client.run(pauses.set_paused(app._application, "call", is_paused=False))
        wait_until(lambda: "Calls of call are still held" in command(app, "status", status=1))
        command(app, "resume", "call")
        assert left.result() == f"{id}-b"
    assert attempts[f"{id}-a"] == []


def test_another_apps_activity_of_that_name_goes_on(make_temporal, temporal, id):
    command(make_temporal(), "pause", "call")
    assert temporal.client.enqueue(call, id).result() == id


@pytest.mark.parametrize("lacking", ["PauseActivity", "UpdateTaskQueueConfig"])
def test_it_says_what_a_server_lacks(make_temporal, proxy, id, lacking):
    async def refuse(rpc):
        if rpc.name == lacking:
            await rpc.abort(grpc.StatusCode.UNIMPLEMENTED, f"no {lacking} here")
        return await rpc.forward()

    app, proxy.handle = make_temporal(address=proxy.address), refuse
    said = command(app, "pause", "call", status=1)
    assert "call is not paused" in said
    assert f"no {lacking} here" in said
    with app.worker():
        assert app.client.enqueue(call, id).result() == id


def test_a_slip_in_the_name_is_refused(temporal):
    assert "Did you mean 'call'" in command(temporal, "pause", "cal", status=1)


def test_a_pause_outlasts_a_rename(make_temporal, id):
    app = make_temporal()
    app.client.run(pauses.set_paused(app._application, "ring", is_paused=True))
    with app.worker():
        handle = app.client.enqueue(call, id)
        wait_until(lambda: is_held(handle) or attempts[id])
        assert not attempts[id]
        assert re.search("call +paused +[^ ]+ m?s\n", command(app, "describe", handle.id))
        command(app, "resume", "call")
        assert handle.result() == id
        assert "call was not paused" in command(app, "resume", "call")
