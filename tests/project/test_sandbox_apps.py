import sys
from pathlib import Path

import psutil
import pytest

from scripts.processes import Process, wait_until
from scripts.sandbox import SANDBOX

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("folder", ["django_shop", "fastapi_trips", "flask_media"])
def test_the_apps_own_tests(folder):
    with Process(
        "pytest",
        "-q",
        "--tb=short",
        "-p",
        "no:cacheprovider",
        cwd=SANDBOX / folder,
        env={"TEMPORAL_IN_TESTS": ""},
    ) as run:
        assert run.wait(240) == 0, run.output


@pytest.mark.timeout(500)
def test_the_demo_holds_and_leaves_nothing_running():
    with Process(sys.executable, "-m", "scripts.demo", cwd=ROOT) as demo:
        wait_until(lambda: "Flask media" in demo.output or not demo.is_running, seconds=200)
        assert demo.is_running, demo.output
        started = psutil.Process(demo.pid).children(recursive=True)
        assert demo.wait(240) == 0, demo.output
        assert demo.output.count("SIGKILL") == 3
        assert "FastAPI trips" in demo.output
    assert not [process for process in started if process.is_running()]
