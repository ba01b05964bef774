from contextlib import suppress

import psutil
import pytest

from scripts.processes import wait_until

pytestmark = pytest.mark.once

APP = """
    from datetime import UTC, datetime, timedelta
    from temporalio import workflow
    import tenuto

    temporal = tenuto.Temporal(modules=__name__)

    @tenuto.activity(start_to_close_timeout=30)
    def year(since: datetime) -> int:
        return datetime.now(UTC).year - since.year

    @workflow.defn
    class Renewal:
        @workflow.run
        async def run(self, since: datetime) -> int:
            await workflow.sleep(timedelta(days=30))
            return await year.execute(since)
"""
HEAD = """
    import time
    from datetime import UTC, datetime, timedelta
    import freezegun, pytest, time_machine
    from app import Renewal, temporal, year

    @pytest.fixture
    def temporal_app():
        return temporal
"""
FROZEN = """
    def play(env, years):
        since = datetime(2000, 1, 1, tzinfo=UTC)
        renewal = temporal.client.start_workflow(Renewal.run, since, id="renewal")
        job = year.with_options(start_delay="1h", expires="2h").enqueue(since)
        env.advance(timedelta(days=31))
        assert (renewal.result(), job.result()) == (years, years)

    @pytest.fixture(params=[freezegun.freeze_time, time_machine.travel])
    def freeze(request):
        return request.param

    @pytest.fixture
    def frozen(freeze):
        with freeze("2020-06-01"):
            yield

    def test_before_the_kit(frozen, temporal_env):
        play(temporal_env, 20)

    def test_inside_it(temporal_env, freeze):
        with freeze("2090-06-01"):
            play(temporal_env, 90)

    def test_inline(frozen):
        temporal._application.override(in_tests="inline")
        assert year.enqueue(datetime.now(UTC)).result() == 0
        temporal._application.reset()
"""


def test_the_kit_works_while_time_is_frozen(project):
    project.write({"app.py": APP, "test_app.py": HEAD + FROZEN})
    assert "6 passed" in project.run("pytest", "-q", "-x", "--tb=short")


def test_no_server_outlives_a_killed_pytest(project):
    hangs = """
    def test_it(temporal_env):
        print("It hangs", flush=True)
        time.sleep(100)
    """
    project.write({"app.py": APP, "test_app.py": HEAD + hangs})
    tests = psutil.Process(project.start("pytest", "-s").wait_for("It hangs").pid)
    [server] = [each for each in tests.children() if each.name() == "temporal"]
    tests.kill()
    try:
        with suppress(psutil.NoSuchProcess):  # It may be reaped between any two calls.
            wait_until(lambda: server.status() == "zombie", seconds=20)
    finally:
        with suppress(psutil.NoSuchProcess):
            server.kill()
