import asyncio
import linecache
import threading

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ActivityError, CancelledError

import tenuto
from scripts.processes import wait_until
from tests.helpers import logged

events = []
gate = threading.Event()
together = threading.Barrier(3)


@tenuto.activity(
    start_to_close_timeout=60, auto_heartbeat=True, heartbeat_timeout=2, non_retryable=LookupError
)
def step(name: str) -> None:
    if "slow" in name:
        events.append(f"{name} began")
        activity.wait_for_cancelled_sync(30)  # And then finishes all the same.
    if "gated" in name:
        events.append(f"{name} began")
        gate.wait(30)
    if "meet" in name:
        together.wait(20)
    if "bad" in name:
        raise LookupError(name)
    events.append(name)


@workflow.defn
class Trip:
    @workflow.run
    async def run(self, steps: list[tuple[str, str]], parallel: bool = False) -> None:
        async with tenuto.Saga(parallel=parallel) as saga:
            for do, undo in steps:
                saga.add_compensation(step, undo)
                if do == "bug":
                    raise KeyError(do)
                if do == "continue":
                    workflow.continue_as_new([])
                if do == "wait":
                    workflow.logger.warning("waiting")
                    await workflow.wait_condition(lambda: False)
                await asyncio.gather(*map(step.execute, do.split("+")))


@workflow.defn
class Parent:
    @workflow.run
    async def run(self) -> None:
        await workflow.execute_child_workflow(
            Trip.run, [("bad", "undo")], id=f"{workflow.info().workflow_id}-child"
        )


@pytest.fixture(autouse=True)
def _forget():
    events.clear()
    gate.clear()


def failure_of(handle):
    with pytest.raises(WorkflowFailureError) as caught:
        handle.result()
    return caught.value


def test_success_and_continue_as_new_undo_nothing(temporal, id):
    temporal.client.execute_workflow(Trip.run, [("a", "undo a"), ("continue", "undo")], id=id)
    assert events == ["a"]


def test_a_failure_undoes_in_reverse_and_a_failed_compensation_stops_none(temporal, id):
    steps = [("a", "undo a"), ("b", "bad undo"), ("bad c", "undo c")]
    error = failure_of(temporal.client.start_workflow(Trip.run, steps, id=id))
    assert events == ["a", "b", "undo c", "undo a"]
    assert (type(error.cause), error.cause.cause.message) == (ActivityError, "bad c")
    assert error.__notes__[-1].startswith("The compensation step failed: LookupError: bad undo")


def test_in_parallel(temporal, id):
    steps = [("a", "meet"), ("b", "meet"), ("bad", "meet")]
    failure_of(temporal.client.start_workflow(Trip.run, steps, True, id=id))
    assert events == ["a", "b", "meet", "meet", "meet"]


def test_a_cancelled_step_has_ended_before_it_is_undone(temporal, id):
    handle = temporal.client.start_workflow(
        Trip.run, [("a", "gated undo a"), ("slow", "undo b"), ("c", "undo c")], id=id
    )
    wait_until(lambda: "slow began" in events)
    handle.cancel()
    wait_until(lambda: "gated undo a began" in events)
    handle.cancel()
    gate.set()
    assert isinstance(failure_of(handle).cause, CancelledError)
    assert events == ["a", "slow began", "slow", "undo b", "gated undo a began", "gated undo a"]


def test_a_sibling_that_is_still_running_ends_first_too(temporal, id):
    handle = temporal.client.start_workflow(Trip.run, [("slow+gated bad", "undo")], id=id)
    wait_until(lambda: len(events) == 2)
    gate.set()
    failure_of(handle)
    assert events[2:] == ["slow", "undo"]


def test_a_bug_undoes_nothing(temporal, id, caplog):
    handle = temporal.client.start_workflow(Trip.run, [("a", "undo a"), ("bug", "undo")], id=id)
    logged(caplog, id)
    assert (events, handle.describe().raw_description.pending_activities) == (["a"], [])
    handle.terminate()


def test_eviction_from_the_cache_undoes_nothing(make_temporal, id, caplog):
    app = make_temporal(worker_options={"max_cached_workflows": 0})
    with app.worker():
        handle = app.client.start_workflow(
            Trip.run, [("a", "undo a"), ("b", "undo b"), ("wait", "undo")], id=id
        )
        wait_until(lambda: "waiting" in caplog.text)
        handle.cancel()
        failure_of(handle)
    assert events == ["a", "b", "undo", "undo b", "undo a"]
    assert not [line for line in caplog.text.splitlines() if "ERROR" in line and id in line]


def test_a_failure_reads_as_one_chain(temporal, id):
    [note] = failure_of(temporal.client.start_workflow(Parent.run, id=id)).__notes__
    *links, cause = note.splitlines()
    assert links == [f"workflow '{id}'", f"  child workflow Trip '{id}-child'", "    activity step"]
    assert cause.startswith("      LookupError: bad (at tests/test_saga.py:")
    line = int(cause.removesuffix(")").rpartition(":")[2])
    assert linecache.getline(__file__, line).strip() == "raise LookupError(name)"
