"""`list`, `describe` and a wait that times out all say what a workflow is stuck on."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError

import tenuto
from scripts.processes import wait_until
from tests.helpers import command, logged


@tenuto.activity(start_to_close_timeout=5)
def flaky() -> None:
    raise LookupError("no such order")


@workflow.defn
class Stuck:
    @workflow.run
    async def run(self, how: str, number: int = 0) -> None:
        match how:
            case "bug":
                raise ZeroDivisionError("by mistake")
            case "activity":
                await flaky.execute()
            case "queue":
                await flaky.with_options(task_queue="nowhere").execute()
            case "many":
                await asyncio.gather(*(flaky.execute() for _ in range(2100)))
            case "child":
                await workflow.execute_child_workflow(Stuck.run, "bug")
        await workflow.sleep(3600)


@pytest.fixture(scope="module")
def temporal(make_temporal):
    """On a busy machine, the SDK would take 2,100 calls at once for a deadlock."""
    app = make_temporal(worker_options={"debug_mode": True})
    with app.worker():
        yield app


@pytest.mark.parametrize(
    ("args", "options", "reason"),
    [
        (["bug"], {}, "ZeroDivisionError: by mistake"),
        (["", "seven"], {}, "valid integer"),
        (["activity"], {}, "LookupError: no such order"),
        (["queue"], {}, "Its activity flaky is waiting. No worker polls the task queue 'nowhere'"),
        ([""], {"task_queue": "nowhere"}, "No worker polls the task queue 'nowhere'"),
        (["many"], {}, "on pending activities. Run them with `activity.map"),
        (["child"], {}, "is stuck. Its code keeps failing"),
    ],
)
def test_each_way_to_be_stuck(temporal, id, caplog, monkeypatch, args, options, reason):
    # The task with 2,100 calls runs again and again, and holds up this process and the server.
    for limit in ("_FIRST_LOOK_SECONDS", "_DIAGNOSIS_SECONDS"):
        monkeypatch.setattr(f"tenuto._client.waiting.{limit}", 30)
    client = temporal.client
    options = {"task_queue": temporal._application.settings.task_queue} | options
    client.run(client.sdk.start_workflow("Stuck", args=args, id=id, **options))
    handle = client.get_workflow_handle(id)
    try:
        wait_until(lambda: reason in command(temporal, "list", "--query", f"WorkflowId = '{id}'"))
        assert reason in command(temporal, "describe", id)
        with pytest.raises(tenuto.WaitTimeoutError) as caught:
            handle.result(timeout=0.1)
        assert reason in str(caught.value)
        if args == ["many"]:
            logged(caplog, "usually 2,000, on pending activities")
    finally:
        handle.terminate()


def test_a_workflow_that_sleeps_is_not_stuck(temporal, id):
    handle = temporal.client.start_workflow(Stuck.run, "", id=id)
    wait_until(lambda: "timer" in command(temporal, "describe", id))
    assert '"stuck":null' in command(temporal, "describe", id, "--json")
    handle.terminate()


def test_a_server_that_is_slow_to_say_why_is_not_taken_for_down(make_temporal, proxy, id):
    async def stall_the_diagnosis(call):
        if call.name == "DescribeTaskQueue":
            await asyncio.Event().wait()
        return await call.forward()

    proxy.handle = stall_the_diagnosis
    handle = make_temporal(address=proxy.address).client.start_workflow(Stuck.run, "", id=id)
    with pytest.raises(tenuto.WaitTimeoutError, match="too slow just now to say why"):
        handle.result(timeout=0.1)
    handle.terminate()


def test_a_wait_that_the_server_fails_to_wake_still_gets_its_result(
    make_temporal, proxy, id, monkeypatch
):
    async def never_wake_the_first(call):
        if call.name == "GetWorkflowExecutionHistory" and not slept:
            slept.append(call)
            await asyncio.Event().wait()
        return await call.forward()

    monkeypatch.setattr("tenuto._client.waiting._FIRST_LOOK_SECONDS", 30)
    slept, proxy.handle = [], never_wake_the_first
    app = make_temporal(address=proxy.address)
    handle = app.client.start_workflow(Stuck.run, "", id=id)
    handle.terminate()
    later = app.client.start_workflow(Stuck.run, "", id=id)
    with pytest.raises(WorkflowFailureError):
        handle.result(timeout=2)
    later.terminate()
