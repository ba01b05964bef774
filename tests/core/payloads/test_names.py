"""The names of the parameters travel beside the values, so a deploy may move the parameters."""

import json
import sys

import pytest

from scripts.processes import wait_until
from tenuto._definitions.binding import bind, parameters_of
from tenuto._definitions.signatures import Signature
from tests.helpers import logged, replay

APP = """
    import tenuto
    from temporalio import workflow

    @tenuto.activity(start_to_close_timeout=10)
    def transfer({0}) -> str:
        return f"{{source + 1}} to {{target}}"

    @workflow.defn
    class Transfer:
        @workflow.run
        async def run(self, {0}) -> list[str]:
            self.said = [f"{{source + 1}} to {{target}}", *getattr(self, "said", ())]
            await workflow.wait_condition(lambda: len(self.said) == 2)
            return self.said

        @workflow.signal
        def also(self, {0}) -> None:
            self.said = [*getattr(self, "said", ()), f"{{source + 1}} to {{target}}"]

    @tenuto.on_queue("{1}")
    @workflow.defn
    class Caller:
        @workflow.run
        async def run(self) -> list[str]:
            named = transfer.start(source=1, target="b")
            plain = workflow.start_activity(transfer, args=[1, "b"], start_to_close_timeout=DAY)
            return [await named, await plain]

    DAY = __import__("datetime").timedelta(1)
"""
BEFORE = "source: int, target: str"
DEPLOYS = ["target: str, source: int", "source: int, fee: float = 0.5, target: str = ''"]


@pytest.fixture
def deploy(make_temporal, package, id):
    def make(parameters, **settings):
        name = package({"app.py": APP.format(parameters, f"{id}-flows")})
        app = make_temporal(modules=name, task_queue=id, **settings)
        _ = app._application.registry
        return app, sys.modules[f"{name}.app"]

    return make


@pytest.mark.parametrize("keys", [None, {"one": "A" * 43 + "="}], ids=["plain", "encrypted"])
@pytest.mark.parametrize("after", DEPLOYS, ids=["swapped", "inserted"])
def test_what_waits_over_a_deploy_binds_by_name(deploy, id, after, keys):
    old, code = deploy(BEFORE, encryption_keys=keys)
    client = old.client
    job = client.enqueue(code.transfer, source=1, target="b")
    items = [code.transfer.enqueue_many([1], ["b"], batch_size=size) for size in (1, 2)]
    alone = client.start_activity(code.transfer, 1, "b", id=id)
    flow = client.start_workflow(code.Transfer.run, 1, "b", id=f"{id}-flow")
    flow.signal(code.Transfer.also, 1, "b")
    schedule = client.set_schedule(id, code.transfer, 1, "b", every=86400)
    with old.worker(f"{id}-flows"):
        caller = client.start_workflow(code.Caller.run, id=f"{id}-caller")
        wait_until(lambda: len(caller.describe().raw_description.pending_activities) == 2)
    with deploy(after, encryption_keys=keys)[0].worker(id):
        schedule.trigger()
        [run] = wait_until(lambda: schedule.describe().info.recent_actions)
        scheduled = client.get_workflow_handle(run.action.workflow_id)
        assert [each.result() for each in (job, alone, scheduled)] == ["2 to b"] * 3
        assert [each.result() for each in items] == [["2 to b"]] * 2
        assert flow.result() == ["2 to b"] * 2
        with old.worker(f"{id}-flows"):
            assert caller.result() == ["2 to b"] * 2
    schedule.delete()


def test_an_ambiguous_deploy_fails_the_attempt_and_can_be_mended(deploy, id, caplog):
    old, code = deploy("origin: int, target: str")
    job = old.client.enqueue(code.transfer, 1, "b")
    flow = old.client.start_workflow(code.Transfer.run, 1, "b", id=id)
    with deploy("target: str, source: int")[0].worker(id):
        for failure in ("failed on attempt 1, which will be retried", "is stuck"):
            assert "was called with 'origin'" in str(logged(caplog, failure).exc_info[1])
    mended, _ = deploy(BEFORE)
    with mended.worker(id):
        assert job.result() == "2 to b"
    flow.terminate()


def test_what_was_not_passed_gets_the_receivers_default(deploy, id):
    old, code = deploy("source: int, target: str = None, memo: object = print, last: int = 0")
    job = old.client.enqueue(code.transfer, 1, last=2)
    flow = old.client.start_workflow(code.Transfer.run, 1, "b", id=id)
    old.client.proxy(code.Transfer, id).also(1, last=2)
    started = job.fetch_history().events[0].workflow_execution_started_event_attributes
    assert [json.loads(each.data or "null") for each in started.input.payloads] == [
        1,
        None,
        None,
        2,
    ]
    new, _ = deploy("source: int, target: str = 'own', memo: int = 0, last: int = 0")
    with new.worker(id):
        assert (job.result(), flow.result()) == ("2 to own", ["2 to b", "2 to own"])
    replay(new, id)


def bound(before, after, *args):
    sender, receiver = (Signature.of(eval(f"lambda {each}: 0")) for each in (before, after))
    return bind(receiver, parameters_of(sender), len(args)).arrange(args)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("a, b", "x, b", [1, 2]),
        ("a, b", "x, y", [1, 2]),
        ("a, b", "a, y, more=0", [1, 2]),
        ("a, b=0, c=0", "a, y=0, c=0", [1, 2]),
        ("a, b", "a, *, more=0, b", [1, 0, 2]),
        ("a, *rest", "a, more=0, *others", [1, 0, 2]),
        ("a, b", "a, *rest", [1, 2]),
    ],
)
def test_a_change_that_has_one_meaning(before, after, expected):
    assert bound(before, after, 1, 2) == expected


@pytest.mark.parametrize(
    ("after", "why"),
    [
        ("b, x", "called with 'a'"),
        ("a", "called with 'b'"),
        ("a, x=0, y=0", "called with 'b'"),
        ("a, x, b", "called without 'x'"),
    ],
)
def test_a_change_that_would_be_a_guess(after, why):
    with pytest.raises(TypeError, match=why):
        bound("a, b", after, 1, 2)
