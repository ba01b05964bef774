import os
import sys
import textwrap
import uuid
from contextlib import ExitStack

import pytest

import tenuto
from scripts.processes import Process
from scripts.servers import PostgresServer, TemporalServer
from tests.helpers import importable

for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def server():
    with TemporalServer("--search-attribute=Customer=Keyword") as started:
        yield started


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as started:
        yield started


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
