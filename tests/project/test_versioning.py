"""The recipe of docs/versioning.md, with real builds."""

import re
import shlex
from pathlib import Path

import pytest

from scripts.processes import wait_until
from scripts.servers import TemporalServer
from tenuto._worker.local_server import FAST_SETTINGS, as_flags

PAGE = (Path(__file__).parents[2] / "docs/versioning.md").read_text()
APP = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
PROMOTE, ROLL_BACK, LOOK = map(shlex.split, re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
TENUTO = ("tenuto", "--app", "app")
SHORT_WAITS = {
    "matching.wv.VersionDrainageStatusVisibilityGracePeriod": '"1s"',
    "matching.wv.VersionDrainageStatusRefreshInterval": '"1s"',
    "matching.longPollExpirationInterval": '"4s"',  # So that it can forget a worker soon.
    "matching.PollerHistoryTTL": '"10s"',
}


@pytest.fixture
def app(project):
    with TemporalServer(*as_flags(FAST_SETTINGS | SHORT_WAITS)) as server:
        project.env["TEMPORAL_ADDRESS"] = server.address
        yield project.write({"app.py": APP})


def test_deploy_promote_roll_back_and_drain(app):
    def start(id, items):
        return client.start_workflow("Report", items, id=id, task_queue=app.queue)

    def has_begun(handle):
        return handle.describe().raw_info.versioning_info.deployment_version.build_id

    def job():
        return client.enqueue("which_build", 0, task_queue=app.queue).result(timeout=60)

    def finish(handle):
        handle.signal("approve")
        return handle.result(timeout=120)

    client = app.client
    first = app.start(*TENUTO, "worker", BUILD="1").wait_for("is ready")
    old, advice = start("old", 501), "No build is current, so the build '1' of 'shop' gets no work"
    wait_until(lambda: advice in app.run(*TENUTO, "describe", "old"))
    [fix] = re.findall(f"{advice}. Run: (.*)", app.run(*TENUTO, "status", status=1))[:1]
    app.run(*shlex.split(fix), "--yes")
    wait_until(lambda: has_begun(old))

    second = app.start(*TENUTO, "worker", BUILD="2").wait_for("is ready")
    assert job() == "1"
    wait_until(lambda: app.start(*LOOK).wait() == 0)
    app.run(*PROMOTE)
    wait_until(lambda: job() == "2")
    new = start("new", 1)
    wait_until(lambda: has_begun(new))
    assert finish(old) == ["1"]

    app.run(*ROLL_BACK)
    wait_until(lambda: job() == "1")
    second.stop()
    new.signal("approve")
    pinned = "It is pinned to the build '2' of 'shop', which has no worker"
    wait_until(lambda: pinned in app.run(*TENUTO, "describe", "new"), seconds=100)
    app.start(*TENUTO, "worker", BUILD="2")
    assert new.result(timeout=60) == ["2"]
    said = wait_until(lambda: "drained" in (text := app.run(*LOOK)) and text)
    assert set(re.findall(rf"{app.queue}\S*", said)) == {app.queue}  # None of same_worker's.
    assert first.is_running
