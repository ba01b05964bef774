import asyncio
from datetime import datetime, timedelta
from unittest.mock import Mock, call

import pytest
from dependency_injector import containers, providers
from dependency_injector.wiring import Provide
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient
from flask import Flask
from temporalio import exceptions, workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy

import tenuto
import tenuto_fastapi
import tenuto_flask
from scripts.processes import free_port
from tenuto.testing import ActivityTimeout, Started

DAY = timedelta(days=1)
SLOWLY = RetryPolicy(initial_interval=timedelta(hours=1))


class Container(containers.DeclarativeContainer):
    gateway = providers.Object(str)


def currency():
    return "EUR"


@tenuto.activity(start_to_close_timeout=3600, retry_policy=SLOWLY)
def charge(amount: int, gateway=Provide[Container.gateway], currency=Depends(currency)) -> str:
    return f"{gateway(amount)} {currency}"


@tenuto.activity(start_to_close_timeout=60, remote=True, task_queue="theirs")
async def score(amount: int) -> float: ...


@workflow.defn
class Pay:
    @workflow.run
    async def run(self, amount: int) -> str:
        return await charge.execute(amount)


@workflow.defn
class Score:
    @workflow.run
    async def run(self) -> float:
        return await score.execute(5)


@workflow.defn
class Subscription:
    @workflow.run
    async def run(self, month: int = 1) -> None:
        await workflow.sleep(30 * DAY)
        await charge.execute(month)
        if month % 2:
            await workflow.execute_child_workflow(Reminder.run, month)
        workflow.continue_as_new(month + 1)


@workflow.defn
class Reminder:
    @workflow.run
    async def run(self, month: int) -> None:
        await workflow.sleep(DAY)
        await charge.execute(-month)


@workflow.defn
class Timers:
    def __init__(self):
        self.fired = []
        self.stopped = False

    @workflow.run
    async def run(self) -> None:
        began = workflow.now()

        async def wait(days):
            try:
                await workflow.wait_condition(lambda: self.stopped, timeout=days * DAY)
            except TimeoutError:
                self.fired.append((days, (workflow.now() - began).days))

        await asyncio.gather(*map(wait, (9, 2, 5, 40)))

    @workflow.signal
    def stop(self) -> None:
        self.stopped = True

    @workflow.query
    def seen(self) -> list[tuple[int, int]]:
        return self.fired

    @workflow.update
    def now(self) -> datetime:
        return workflow.now()


@pytest.fixture
def api():
    return FastAPI()


@pytest.fixture
def container():
    return Container()


@pytest.fixture
def temporal_app(api, container):
    unreachable = {"address": f"https://127.0.0.1:{free_port()}", "api_key": "for-production"}
    return tenuto_fastapi.Temporal(
        api, modules=__name__, container=container, worker=True, **unreachable
    )


@pytest.mark.parametrize("amount", [1, 2])
def test_each_test_has_its_own_workflows_and_not_the_apps_server(api, temporal_env, amount):
    @api.post("/")
    async def pay(client: tenuto_fastapi.TemporalClient):
        await client.start_workflow(Timers.run, id="the-same-id")
        return await client.execute_workflow(Pay.run, amount, id="pay")

    with TestClient(api) as http:
        assert http.post("/").json() == f"{amount} EUR"
    assert temporal_env.started == [
        Started("Timers", "the-same-id", []),
        Started("Pay", "pay", [amount]),
    ]


def test_an_app_made_during_the_test_reaches_it_too(temporal_env):
    app = Flask(__name__)
    temporal = tenuto_flask.Temporal(app, modules=__name__, address=f"127.0.0.1:{free_port()}")
    app.get("/")(lambda: temporal.client.execute_workflow(Pay.run, 3, id="pay"))
    assert app.test_client().get("/").text == "3 EUR"


async def test_an_async_test(temporal_env):
    handle = await temporal_env.aclient.start_workflow(Timers.run, id="timers")
    temporal_env.advance(3 * DAY)
    assert await handle.query(Timers.seen) == [(2, 2)]


def test_overrides_apply(temporal_env, api, container):
    api.dependency_overrides[currency] = lambda: "CHF"
    with container.gateway.override(hex):
        assert temporal_env.client.execute_workflow(Pay.run, 255, id="pay") == "0xff CHF"


def test_a_mock_checks_the_signature(temporal_env):
    mock = temporal_env.mock(charge, return_value="paid")
    assert temporal_env.client.execute_workflow(Pay.run, 5, id="pay") == "paid"
    assert isinstance(mock, Mock)
    mock.assert_called_once_with(amount=5)
    with pytest.raises(TypeError):
        mock(5, 6)
    with pytest.raises(tenuto.UnknownNameError, match="Did you mean 'charge'"):
        temporal_env.mock("charges")


def test_a_remote_activity_is_mocked(temporal_env):
    temporal_env.mock(score, side_effect=lambda amount: amount / 2)
    assert temporal_env.client.execute_workflow(Score.run, id="score") == 2.5


def test_failing_twice_and_then_succeeding_takes_no_back_off(temporal_env):
    mock = temporal_env.mock(charge, side_effect=[ConnectionError, ActivityTimeout, "paid"])
    assert temporal_env.client.execute_workflow(Pay.run, 5, id="pay") == "paid"
    assert mock.call_count == 3


@pytest.mark.parametrize(
    ("effect", "cause"),
    [(ConnectionError, exceptions.ApplicationError), (ActivityTimeout, exceptions.TimeoutError)],
)
def test_nothing_retries_for_ever(temporal_env, effect, cause):
    mock = temporal_env.mock(charge, side_effect=effect)
    with pytest.raises(WorkflowFailureError) as caught:
        temporal_env.client.execute_workflow(Pay.run, 5, id="pay")
    assert (type(caught.value.cause.cause), mock.call_count) == (cause, 10)


def test_an_expected_error_of_a_real_activity_is_retried(temporal_env, container):
    temporal_env.expect(ConnectionError)
    with container.gateway.override(Mock(side_effect=[ConnectionResetError, "paid"])):
        assert temporal_env.client.execute_workflow(Pay.run, 5, id="pay") == "paid EUR"


def test_advance_reaches_children_and_continued_runs(temporal_env):
    mock = temporal_env.mock(charge, return_value="paid")
    temporal_env.client.start_workflow(Subscription.run, id="customer")
    temporal_env.advance(60 * DAY)
    assert mock.mock_calls == [call(1), call(-1)]
    temporal_env.advance(DAY)
    assert mock.call_count == 3
    temporal_env.advance(305 * DAY)
    assert [each.args[0] for each in mock.mock_calls if each.args[0] > 0] == list(range(1, 13))


def test_timers_fire_in_order_and_the_clock_agrees(temporal_env):
    temporal_env.advance(100 * DAY)
    handle = temporal_env.client.start_workflow(Timers.run, id="timers")
    temporal_env.advance(10 * DAY)
    assert abs(handle.execute_update(Timers.now) - temporal_env.now()) < timedelta(minutes=1)
    assert (temporal_env.now() - datetime.now().astimezone()).days in (109, 110)
    handle.signal(Timers.stop)
    temporal_env.advance(100 * DAY)
    assert handle.result() is None
    assert handle.query(Timers.seen) == [(2, 2), (5, 5), (9, 9)]


FAILING = """
    import pytest, tenuto
    from temporalio import workflow

    @tenuto.activity(start_to_close_timeout=600)
    def broken() -> int:
        return {}["a missing key"]

    @tenuto.activity(start_to_close_timeout=600, remote=True, task_queue="theirs")
    def foreign() -> int: ...

    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self, what: str) -> None:
            if what == "workflow":
                len(7)
            await globals()[what].execute()

    @pytest.fixture
    def temporal_app(monkeypatch):
        # A busy machine takes longer to reach the bug than the kit waits at a test's end.
        monkeypatch.setattr("tenuto._testing.environment._LAST_LOOK_SECONDS", 30)
        return tenuto.Temporal(modules=__name__)

    @pytest.mark.parametrize("what", ["workflow", "broken", "foreign"])
    def test_waits(temporal_env, what):
        temporal_env.client.execute_workflow(Flow.run, what, id="a", timeout=None)

    def test_advances(temporal_env):
        temporal_env.client.start_workflow(Flow.run, "workflow", id="a")
        temporal_env.advance(5)

    def test_never_looks(temporal_env):
        temporal_env.client.start_workflow(Flow.run, "broken", id="a")

    def test_forgets_the_return_value(temporal_env):
        temporal_env.mock(broken)
        temporal_env.client.execute_workflow(Flow.run, "broken", id="a", timeout=None)

    def test_passes(temporal_env):
        temporal_env.mock(broken, return_value=1)
        temporal_env.client.execute_workflow(Flow.run, "broken", id="a")
"""


@pytest.mark.parametrize("options", [(), ("-n2",)], ids=["alone", "xdist"])
def test_bugs_fail_the_test_with_their_own_traceback(project, options):
    said = project.write({"test_it.py": FAILING}).run(
        "pytest", "-q", "--tb=short", *options, status=1, COLUMNS="200"
    )
    assert "6 failed, 1 passed in" in said
    assert said.count("    len(7)\n") == said.count('    return {}["a missing key"]\n') == 2
    assert "foreign is remote, so it needs temporal_env.mock(foreign)" in said
    assert "The mock of broken must return int" in said


def test_the_plugin_costs_nothing_until_it_is_used(project):
    source = """
        import sys
        def test_unrelated(request):
            assert request.config.pluginmanager.has_plugin("tenuto")
            assert "temporalio" not in sys.modules
        def test_without_an_app(temporal_env): ...
    """
    said = project.write({"test_it.py": source}).run("pytest", "-q", status=1)
    assert "1 passed, 1 error" in said
    assert "Define temporal_app" in said
