import math
import sys
import uuid

import pytest
from temporalio.api.workflowservice.v1 import DescribeTaskQueueResponse

import tenuto
from scripts.processes import wait_until
from scripts.proxy import Proxy
from scripts.servers import TemporalServer
from tests.helpers import command

SOURCE = """
    import asyncio, tenuto
    from temporalio import activity, workflow

    ran = []

    @tenuto.activity(start_to_close_timeout=10, LIMIT)
    async def call(name: str) -> tuple[str, str | None]:
        ran.append(name)
        return activity.info().task_queue, activity.info().priority.fairness_key

    @tenuto.activity(start_to_close_timeout=10)
    async def free() -> None: ...

    @workflow.defn
    class Calls:
        @workflow.run
        async def run(self, name: str, count: int) -> list[tuple[str, str | None]]:
            return await asyncio.gather(*(call.execute(name) for _ in range(count)))
"""


@pytest.fixture
def deploy(make_temporal, package):
    queue = uuid.uuid4().hex

    def make(limit="", source=SOURCE, **settings):
        name = package({"flows.py": source.replace("LIMIT", limit)})
        app = make_temporal(modules=name, task_queue=queue, **settings)
        assert app._application.registry
        return app, sys.modules[f"{name}.flows"]

    return make


def test_waiting_work_slows_nothing_else_and_outlasts_its_limit(deploy, id):
    app, flows = deploy("rate_limit='2/h'", concurrency=2)
    with app.worker():
        handle = app.client.start_workflow("Calls", "a", 12, id=id, task_timeout=2)
        job = app.client.enqueue(flows.call, "b")
        wait_until(lambda: flows.ran)
        for _ in range(5):
            app.client.enqueue(flows.free).result()
    assert len(flows.ran) < 10
    app, flows = deploy()
    with app.worker():
        assert len(handle.result(timeout=60)) == 12
        job.result(timeout=60)
        assert "@" not in app.client.enqueue(flows.call, "c").result()[0]
    wait_until(lambda: id in command(app, "list"))
    assert " 0 failed" in command(app, "replay", "--query", "ExecutionStatus = 'Completed'")


def test_a_limit_can_be_added_to_open_workflows(deploy, id):
    before, _ = deploy()
    with before.worker():
        before.client.execute_workflow("Calls", "a", 2, id=id)
    after, flows = deploy("rate_limit='100/s'")
    wait_until(lambda: id in command(after, "list"))
    assert "1 replayed, 0 failed" in command(after, "replay", "--query", f"WorkflowId = '{id}'")
    with after.worker():
        queue, _ = after.client.execute_activity(flows.call, "b", id=id)
    assert queue.endswith("@tenuto-rate-call")


def test_a_limit_that_cannot_apply_is_an_error(deploy):
    app, flows = deploy("rate_limit='10/s'", SOURCE.replace("call.execute(", "call.execute_local("))
    assert "as a local activity, where its rate limit can't apply" in command(
        app, "check", status=1
    )
    with pytest.raises(TypeError, match="can't run on another queue"):
        app.client.enqueue(flows.call.with_options(task_queue="other"), "a")
    with pytest.raises(TypeError, match="holds for every call"):
        flows.call.with_options(rate_limit="1/s")
    for rate in ("often", "0/s", "10/month", -1):
        with pytest.raises(ValueError, match='must be a rate such as "10/s"'):
            tenuto.activity(start_to_close_timeout=1, rate_limit=rate)(lambda: None)


def test_check_says_what_fairness_needs(deploy):
    app, _ = deploy(fairness_key="tenant")
    assert "matching.enableFairness=true" in command(app, "check", "--connect")


class TestOnAServerWithFairness:
    @pytest.fixture
    def temporal_app(self, deploy, request):
        app, self.flows = deploy(request.param, fairness_key="tenant")
        return app

    def start(self, client, tenant, count):
        with tenuto.bind_context(tenant=tenant):
            return client.start_workflow("Calls", tenant, count, id=tenant)

    @pytest.mark.parametrize("temporal_app", ["rate_limit='20/s'"], indirect=True)
    def test_a_backlog_does_not_hold_up_another_tenant(self, temporal_app, temporal_env):
        large = self.start(temporal_env.client, "large", 400)
        wait_until(lambda: len(self.flows.ran) > 30)
        assert {key for _, key in self.start(temporal_env.client, "small", 5).result()} == {"small"}
        assert not large.describe().close_time
        with tenuto.bind_context(tenant=7):
            assert self.flows.call.enqueue("job").result()[1] == "7"
        large.terminate()

    @pytest.mark.parametrize("temporal_app", ["rate_limit_per_key='2/h'"], indirect=True)
    def test_each_key_has_a_rate_of_its_own(self, temporal_app, temporal_env):
        large = self.start(temporal_env.client, "large", 20)
        wait_until(lambda: self.flows.ran)
        self.start(temporal_env.client, "small", 1).result()
        assert self.flows.ran.count("large") < 5
        large.terminate()


TIMED = SOURCE.replace("ran.append(name)", "ran.append(time.monotonic())").replace(
    "import asyncio,", "import asyncio, time,"
)


@pytest.mark.parametrize(("rate", "count"), [(0.5, 5), (5, 30)])
def test_two_workers_on_four_partitions_make_no_burst(deploy, id, rate, count):
    (one, first), (other, second) = (deploy(f"rate_limit='{rate}/s'", TIMED) for _ in range(2))
    with one.worker(), other.worker():
        one.client.execute_workflow("Calls", "a", count, id=id, timeout=100)
    times, apart = sorted(first.ran + second.ran), math.ceil(rate) + 1
    shortest = min(later - earlier for earlier, later in zip(times, times[apart:], strict=False))
    assert shortest * rate > 0.6 * apart


def test_calls_go_on_though_the_server_has_lost_count_of_them(deploy):
    """As it can after a restart."""

    async def count_none(call):
        reply = await call.forward()
        if call.name != "DescribeTaskQueue":
            return reply
        described = DescribeTaskQueueResponse.FromString(reply)
        described.stats.approximate_backlog_count = 0
        return described.SerializeToString()

    with TemporalServer() as server, Proxy(server.address, count_none) as proxy:
        app, flows = deploy("rate_limit='1/s'", address=proxy.address)
        with app.worker():
            app.client.enqueue(flows.call, "a").result(timeout=30)
    assert flows.ran == ["a"]
