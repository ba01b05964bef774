"""Finding work by its type and its context, and changing many runs at once."""

import io
from datetime import timedelta

import grpc
import pytest
from temporalio import workflow

import tenuto
from scripts.processes import wait_until
from scripts.servers import TemporalServer
from tests.helpers import answer, command

TENANTS = ["acme", "Acme", "acme corp", "a' OR '1'='1", 'q"\\x', "ünï 100%", "x" * 3000, "", 7]


@tenuto.activity(start_to_close_timeout=10)
def remind() -> None: ...


@workflow.defn
class Family:
    @workflow.run
    async def run(self, generation: int) -> None:
        if generation == 0:
            workflow.continue_as_new(1)
        if generation == 1:
            await workflow.execute_child_workflow(Family.run, 2)
        await workflow.wait_condition(lambda: False)


@pytest.fixture
def app(make_temporal):
    return make_temporal(searchable_context=["tenant", "plan"])


def later(app, id):
    return app.client.enqueue(remind.with_options(id=id, start_delay=3600))


def found(app, count, *words):
    def ids():
        return sorted(run["id"] for run in answer(app, "list", *words))

    wait_until(lambda: len(ids()) >= count)
    return ids()


def test_a_value_finds_its_own_work_whatever_is_in_it(app, id):
    for number, tenant in enumerate(TENANTS):
        with tenuto.bind_context(tenant=tenant, plan="gold", secret="hidden"):
            run = later(app, f"{id}-{number}").describe()
        assert "hidden" not in str(run.raw_info.search_attributes)
    assert len(found(app, len(TENANTS), "--context", "plan=gold")) == len(TENANTS)
    for number, tenant in enumerate(TENANTS):
        words = ("--context", f"tenant={tenant}", "--context", "plan=gold")
        assert found(app, 1, *words) == [f"{id}-{number}"]
    assert len(answer(app, "list", "--type", "remind", "--limit", "2")) == 2
    assert answer(app, "terminate", "--context=tenant=acme", "--yes") == {"terminated": [f"{id}-0"]}


def test_it_reaches_children_later_runs_and_scheduled_runs(app, id):
    with app.worker():
        with tenuto.bind_context(tenant=id):
            app.client.start_workflow(Family.run, 0, id=id)
            app.client.set_schedule(f"{id}-s", remind, every=timedelta(seconds=1))
        assert len(found(app, 3, "--type", "Family", "--context", f"tenant={id}")) == 3
        assert found(app, 1, "--type", "remind", "--context", f"tenant={id}")
        app.client.get_schedule_handle(f"{id}-s").delete()
        assert len(answer(app, "cancel", "--type", "Family", "--yes")["cancelled"]) >= 1
        wait_until(lambda: "running" not in command(app, "list", "--type", "Family"))


def test_check_gives_the_command_and_a_dev_worker_needs_none(make_temporal):
    with TemporalServer() as bare:
        settings = {"address": bare.address, "searchable_context": "tenant"}
        said = command(make_temporal(**settings), "check", "--connect", status=1)
        assert "--namespace default --name TenutoContext --type KeywordList" in said
        with make_temporal(**settings, dev_server=True).worker():
            command(make_temporal(**settings), "check", "--connect")


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["cancel"], "Give either an ID, or some of --type"),
        (["cancel", "a", "--type", "remind"], "Give either an ID"),
        (["terminate", "--type", "remnd"], "Did you mean 'remind'"),
        (["delete", "--context", "user=1"], "can't be found by 'user'"),
        (["list", "--context", "tenant=a", "--context", "tenant=b"], "each key once"),
    ],
)
def test_a_slip_changes_nothing(app, words, error):
    assert error in command(app, *words, status=1)


def test_it_asks_first_and_leaves_other_apps_alone(app, make_temporal, id, monkeypatch):
    handles = [later(app, f"{id}-{number}") for number in range(3)]
    anothers = later(make_temporal(), id)
    found(app, 3, "--type", "remind")
    monkeypatch.setattr("sys.stdin", io.StringIO("\nyes\n"))
    assert "Terminate 3 open runs?" in command(app, "terminate", "--type", "remind", status=1)
    assert [each.state() for each in handles] == ["waiting"] * 3
    assert "Terminated 3 runs" in command(app, "terminate", "--type", "remind")
    assert [each.state() for each in (*handles, anothers)] == ["terminated"] * 3 + ["waiting"]


def test_it_waits_for_a_server_that_limits_it_and_can_be_run_again(make_temporal, proxy, id):
    app, terminated = make_temporal(address=proxy.address), []

    async def limit(call):
        if call.name == "ListWorkflowExecutions":  # Only the calls after it are to give up soon.
            app._application.connection.rpc_timeout = timedelta(seconds=0.5)
        if call.name == "TerminateWorkflowExecution":
            if len(terminated) >= allowed:
                await call.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limit exceeded")
            terminated.append(call)
        return await call.forward()

    direct = make_temporal(task_queue=app._application.settings.task_queue)
    handles = [later(direct, f"{id}-{number}") for number in range(6)]
    found(direct, 6, "--type", "remind")
    proxy.handle, allowed = limit, 4
    said = command(app, "terminate", "--type", "remind", "--yes", status=1)
    assert "The same command goes on with the rest" in said
    command(direct, "terminate", "--type", "remind", "--yes")
    assert {each.state() for each in handles} == {"terminated"}


def test_a_schedule_is_trouble_only_while_it_misses_runs(app, id):
    with app.worker():
        schedule = app.client.set_schedule(id, Family.run, 2, every=timedelta(seconds=1))
        wait_until(
            lambda: (
                app.client.run(
                    app.client.sdk.get_schedule_handle(id).describe()
                ).info.num_actions_skipped_overlap
                > 3
            )
        )
        assert f"The schedule {id!r} is missing runs" in command(app, "status", status=1)
        schedule.pause()
        assert "Nothing needs attention" in command(app, "status")
        schedule.delete()
