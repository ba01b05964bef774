import gc
import os
import shutil
import sys
import textwrap
import uuid
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import tenuto
from scripts import release
from scripts.processes import Process
from scripts.proxy import Proxy
from scripts.servers import MariaDBServer, MySQLServer, PostgresServer, TemporalServer
from tests.helpers import importable

pytest_plugins = ["tests.site.fixtures"]
NEAR_THE_SDK = (
    "tests/core/sdk/",
    "tests/core/workflow/",
    "tests/core/worker/test_failures",
    "tests/core/worker/test_liveness",
    "tests/core/features/jobs/test_hooks",
    "tests/core/features/jobs/test_retrying",
    "tests/core/features/renames/",
    "tests/core/features/patterns/test_saga",
)

for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
    del os.environ[name]
os.environ["TEMPORAL_IN_TESTS"] = "connect"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("quick.txt").read_text().splitlines()
    patterns = [f"tests/{line}*" for line in lines if line and not line.startswith("#")]
    for item in items:
        if any(fnmatch(item.nodeid, pattern) for pattern in patterns):
            item.add_marker(pytest.mark.quick)
        if item.nodeid.startswith(NEAR_THE_SDK) and not item.get_closest_marker("once"):
            item.add_marker(pytest.mark.near_the_sdk)
    # These take minutes for a few tests. Begun last, each would keep one process busy alone.
    items.sort(key=lambda item: not item.nodeid.startswith("tests/project/"))


def pytest_collection_finish():
    # Walking all that the tests import can take a busy machine as long as the SDK allows a task.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def _leave_no_garbage():
    """Or a later module's workflow would pay for collecting it."""
    yield
    gc.collect()


@pytest.fixture(scope="session")
def server():
    attributes = ("Customer=Keyword", "TenutoContext=KeywordList")
    deletes_at_once = (
        "--dynamic-config-value=history.transferProcessorEnsureCloseBeforeDelete=false"
    )
    with TemporalServer(
        *(f"--search-attribute={a}" for a in attributes), deletes_at_once
    ) as started:
        yield started


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as started:
        yield started


def _if_installed(server_class):
    if not (shutil.which(server_class.program) or os.environ.get("CI")):
        pytest.skip(f"{server_class.program} is not installed")
    with server_class() as started:
        yield started


@pytest.fixture(scope="session")
def mysql():
    yield from _if_installed(MySQLServer)


@pytest.fixture(scope="session")
def mariadb():
    yield from _if_installed(MariaDBServer)


@pytest.fixture
def proxy(server):
    with Proxy(server.address) as started:
        yield started


def _path_of_release(commit, tmp_path_factory):
    if not (release.is_in_the_history(commit) or os.environ.get("CI")):
        pytest.skip(f"this checkout lacks the commit {commit}")
    return release.export(commit, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return _path_of_release(release.FIRST, tmp_path_factory)


@pytest.fixture(scope="session")
def latest_release(tmp_path_factory):
    return _path_of_release(release.LATEST, tmp_path_factory)


@pytest.fixture(params=["first_release", "latest_release"])
def released(request):
    """The PYTHONPATH of each release."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def page(request):
    """In a real browser."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (chromium or os.environ.get("CI")):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        keeps_pages = request.node.get_closest_marker("back_forward_cache")
        left_out = ["--disable-back-forward-cache"] if keeps_pages else []
        browser = playwright.chromium.launch(
            executable_path=chromium, args=quiet, ignore_default_args=left_out
        )
        expect.set_options(timeout=20_000)
        yield browser.new_context(viewport={"width": 1200, "height": 820}).new_page()
        browser.close()


@pytest.fixture
def id():
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def make_temporal(server, request):
    """Makes apps that discover the test's own module, each on a queue of its own."""

    def make(**settings):
        own = {
            "address": server.address,
            "task_queue": uuid.uuid4().hex,
            "modules": [request.module],
        }
        return tenuto.Temporal(**own | settings)

    return make


@pytest.fixture(scope="module")
def temporal(make_temporal):
    """The module's app, with its worker running."""
    app = make_temporal()
    with app.worker():
        yield app


class Project:
    """An app in a folder of its own, used through real processes."""

    def __init__(self, root, stack, env):
        self.root = root
        self.env = env
        self._stack = stack

    @property
    def client(self):
        return tenuto.Temporal(address=self.env["TEMPORAL_ADDRESS"]).client

    @property
    def queue(self):
        return self.env["TEMPORAL_TASK_QUEUE"]

    def execute(self, name, *args, id):
        return self.client.execute_workflow(name, *args, id=id, task_queue=self.queue, timeout=60)

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))
        return self

    def start(self, program, *words, **env):
        command = [sys.executable] if program == "python" else [program]
        process = Process(*command, *words, cwd=self.root, env=self.env | env)
        return self._stack.enter_context(process)

    def run(self, *command, status=0, **env):
        process = self.start(*command, **env)
        assert process.wait() == status, process.output
        return process.output


@pytest.fixture
def project(tmp_path, server):
    env = {
        "TEMPORAL_ADDRESS": server.address,
        "TEMPORAL_TASK_QUEUE": uuid.uuid4().hex,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    with ExitStack() as stack:
        yield Project(tmp_path, stack, env)


@pytest.fixture
def package(tmp_path):
    """Writes an importable package from its files, and returns its name."""
    with ExitStack() as stack:
        yield lambda files: stack.enter_context(importable(tmp_path / uuid.uuid4().hex, files))
