import asyncio
import linecache
import threading
from contextlib import suppress

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ActivityError, CancelledError
from temporalio.worker import UnsandboxedWorkflowRunner

import tenuto
from scripts.processes import wait_until
from tests.helpers import PROMPT_BEATS, logged

events = []
gate = threading.Event()
together = threading.Barrier(3)


@tenuto.activity(
    start_to_close_timeout=60, auto_heartbeat=True, heartbeat_timeout=4, non_retryable=LookupError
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


@pytest.fixture(scope="module")
def temporal(make_temporal):
    app = make_temporal(worker_options=PROMPT_BEATS)
    with app.worker():
        yield app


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
    assert cause.startswith("      LookupError: bad (at tests/core/features/patterns/test_saga.py:")
    line = int(cause.removesuffix(")").rpartition(":")[2])
    assert linecache.getline(__file__, line).strip() == "raise LookupError(name)"


@workflow.defn
class Shapes:
    """Sagas with branches, with sagas inside, and with code after them."""

    @workflow.run
    async def run(self, shape: str) -> object:
        return await getattr(self, shape)()

    async def branches(self):
        async def two_steps():
            try:
                with suppress(ActivityError):
                    await step.execute("slow")
                await step.execute("second step")
            finally:
                await step.execute("tidy")

        async def sleeper():
            await workflow.wait_condition(lambda: self.is_undoing)
            await step.execute("late step")

        async def undo():
            self.is_undoing = True
            await step.execute("undo")

        self.is_undoing = False
        async with tenuto.Saga() as saga:
            saga.add_compensation(undo)
            await asyncio.gather(two_steps(), sleeper(), step.execute("gated bad"))

    async def nested(self):
        async def leg(last):
            async with tenuto.Saga() as saga:
                saga.add_compensation(step, "undo inner")
                await step.execute(last)

        async with tenuto.Saga() as saga:
            saga.add_compensation(step, "undo outer")
            await asyncio.gather(leg("slow"), step.execute("gated bad"))

    async def child(self):
        async with tenuto.Saga() as saga:
            saga.add_compensation(step, "undo outer")
            await asyncio.gather(
                workflow.execute_child_workflow(Trip.run, [("slow", "undo inner")]),
                step.execute("gated"),
            )

    async def caught(self):
        with suppress(ActivityError):
            await Trip().run([("bad", "gated undo")])
        await workflow.wait_condition(lambda: False)

    async def patient(self):
        waits = workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED
        async with tenuto.Saga():
            slow = step.with_options(cancellation_type=waits).start("slow")
            await step.execute("gated")
            slow.cancel()
            await slow
            await step.execute("after")


def start_shape(temporal, id, shape, began):
    handle = temporal.client.start_workflow(Shapes.run, shape, id=id)
    wait_until(lambda: len(events) == began)
    return handle


@pytest.mark.parametrize("runner", [None, UnsandboxedWorkflowRunner()], ids=["ours", "the app's"])
def test_other_branches_stop_and_tidy_up_before_anything_is_undone(make_temporal, id, runner):
    app = make_temporal(
        worker_options=PROMPT_BEATS | ({"workflow_runner": runner} if runner else {})
    )
    with app.worker():
        handle = start_shape(app, id, "branches", 2)
        gate.set()
        assert failure_of(handle).cause.cause.message == "gated bad"
    assert (sorted(events[2:4]), events[4:]) == (["slow", "tidy"], ["undo"])


def test_an_inner_saga_is_undone_whole_before_the_outer(temporal, id):
    handle = start_shape(temporal, id, "nested", 2)
    gate.set()
    failure_of(handle)
    assert events[2:] == ["slow", "undo inner", "undo outer"]


def test_a_cancelled_child_has_ended_before_its_parent_undoes(temporal, id):
    handle = start_shape(temporal, id, "child", 2)
    gate.set()
    wait_until(lambda: "gated" in events)
    handle.cancel()
    assert isinstance(failure_of(handle).cause, CancelledError)
    assert events[3:] == ["slow", "undo inner", "undo outer"]


def test_a_cancellation_that_comes_while_undoing_is_not_lost(temporal, id):
    handle = start_shape(temporal, id, "caught", 1)
    handle.cancel()
    gate.set()
    assert isinstance(failure_of(handle).cause, CancelledError)
    assert events == ["gated undo began", "gated undo"]


def test_a_caller_that_asked_to_wait_for_a_cancelled_step_does(temporal, id):
    handle = start_shape(temporal, id, "patient", 2)
    gate.set()
    handle.result()
    assert events[2:] == ["gated", "slow", "after"]
