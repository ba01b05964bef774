"""`retry` lets a failed workflow go on from its failed step, or says why it can't."""

import asyncio
import collections

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ActivityError, ApplicationError

import tenuto
from scripts.processes import wait_until
from tests.helpers import answer, command, replay

keys, broken = collections.defaultdict(list), set()


@tenuto.activity(start_to_close_timeout=10, max_attempts=1)
async def step(id: str, name: str) -> str:
    keys[id, name].append(tenuto.idempotency_key())
    if (id, name) in broken:
        run = activity.client().get_workflow_handle(id)
        while len((await run.describe()).raw_description.pending_activities) > 1:
            await asyncio.sleep(0.02)  # What runs beside it finishes first.
        raise ConnectionError
    return name


@workflow.defn
class Trip:
    @workflow.run
    async def run(self, how: str) -> list[str]:
        id = workflow.info().workflow_id
        done = [await step.execute(id, name) for name in ("one", "two")]
        if how == "in line":
            done.append(await step.execute(id, "three"))
        elif how == "saga":
            async with tenuto.Saga() as saga:
                saga.add_compensation(step, id, "undo")
                await step.execute(id, "three")
        elif how == "beside":
            await asyncio.gather(step.execute(id, "beside"), step.execute(id, "three"))
        elif how == "semaphore":
            async with tenuto.Semaphore(id, limit=1):
                await step.execute(id, "three")
        elif how == "tells":
            try:
                done.append(await step.execute(id, "three"))
            except ActivityError as error:
                await step.execute(id, "tell")
                raise ApplicationError("No trip.") from error
        elif how == "refuses":
            raise tenuto.Refusal("No.")
        else:
            raise ApplicationError("No step has failed.")
        return [*done, await step.execute(id, "four")]


def fail(app, id, how, name="three"):
    broken.add((id, name))
    with pytest.raises(WorkflowFailureError):
        app.client.execute_workflow(Trip.run, how, id=id)
    broken.remove((id, name))


@pytest.mark.parametrize("name", ["one", "three"])
@pytest.mark.parametrize("encryption", [None, {"one": "A" * 43 + "="}], ids=["plain", "encrypted"])
def test_only_the_failed_step_runs_again_and_with_its_key(make_temporal, id, name, encryption):
    app = make_temporal(encryption_keys=encryption)
    with app.worker():
        fail(app, id, "in line", name)
        broken.add((id, name))
        assert command(app, "retry", id) == f"{id} goes on from the step that failed.\n"
        with pytest.raises(WorkflowFailureError):
            app.client.get_workflow_handle(id).result(timeout=60)
        broken.remove((id, name))
        command(app, "retry", id)
        names = app.client.get_workflow_handle(id).result(timeout=60)
    assert names == ["one", "two", "three", "four"]
    assert [len(keys[id, each]) for each in names] == [3 if each == name else 1 for each in names]
    assert len({key for each in names for key in keys[id, each]}) == 4
    replay(app, id)


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("saga", "a saga has undone the steps before it"),
        ("beside", "that would repeat step, which ran beside it"),
        ("semaphore", "inside a semaphore"),
        ("itself", "not the failure of a single, ordinary activity"),
    ],
)
def test_it_is_refused_with_the_reason(temporal, id, how, reason):
    fail(temporal, id, how)
    assert reason in command(temporal, "retry", id, "--yes", status=1)
    assert temporal.client.get_workflow_handle(id).describe().status.name == "FAILED"


def test_steps_after_the_failure_need_an_operators_word(temporal, id):
    fail(temporal, id, "tells")
    assert "went on to step, which may have undone earlier steps" in command(
        temporal, "retry", id, status=1
    )
    command(temporal, "retry", id, "--yes")
    assert temporal.client.get_workflow_handle(id).result() == ["one", "two", "three", "four"]


def test_many_are_taken_only_if_their_type_is_named(make_temporal, id):
    app, query = make_temporal(), f"WorkflowId = '{id}'"
    with app.worker():
        fail(app, id, "in line")
        wait_until(lambda: "failed" in command(app, "list", "--query", query))
        assert id in command(app, "status", status=1)
        assert "Enqueued 0 jobs" in command(app, "retry", "--query", query, "--yes")
        assert "Started 1 run again" in command(app, "retry", "--type", "Trip", "--yes")
        assert len(app.client.get_workflow_handle(id).result()) == 4


def test_refusals_do_not_hide_a_failure_from_status(make_temporal, id, monkeypatch):
    monkeypatch.setattr("tenuto._inspection.overview._MOST_FAILED", 2)
    app = make_temporal()
    with app.worker():
        fail(app, id, "in line")
        for number in range(3):
            fail(app, f"{id}-{number}", "refuses")
        wait_until(lambda: command(app, "list", "--type", "Trip").count("failed") == 4)
        assert [run["id"] for run in answer(app, "status", status=1)["failed_workflows"]] == [id]
        command(app, "retry", id)
        assert "tenuto-retry" not in command(app, "describe", id)
