"""The three sandbox apps as real processes, with their data in a folder that is thrown away."""

import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scripts.processes import Process, free_port
from scripts.servers import FAST, TemporalServer
from tenuto._worker.local_server import FAST_FILE

SANDBOX = Path(__file__).parents[1] / "sandbox"
READY = "Tenuto worker is ready"


class App:
    folder = ""

    def __init__(self, stack, env):
        self._stack = stack
        self.env = env
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def spawn(self, *words):
        process = Process(sys.executable, *words, cwd=SANDBOX / self.folder, env=self.env)
        return self._stack.enter_context(process)

    def run(self, *words):
        process = self.spawn(*words)
        if process.wait():
            raise RuntimeError(process.output)


class Shop(App):
    folder = "django_shop"

    def start(self):
        self.run("manage.py", "migrate")
        self.run("manage.py", "createsuperuser", "--noinput", "--username=admin", "--email=")
        web = self.spawn("manage.py", "runserver", "--noreload", f"127.0.0.1:{self.port}")
        self.start_worker()
        self.run("manage.py", "temporal", "schedules", "apply")
        web.wait_for_port(self.port)
        return self

    def start_worker(self):
        self.worker = self.spawn("manage.py", "runworker").wait_for(READY)


class Trips(App):
    folder = "fastapi_trips"

    def start(self):
        self.start_worker()
        return self

    def start_worker(self):
        """It is inside the app."""
        self.worker = self.spawn("-m", "uvicorn", "trips.main:app", f"--port={self.port}")
        self.worker.wait_for_port(self.port)


class Media(App):
    folder = "flask_media"

    def start(self):
        self.start_worker()
        self.spawn("-m", "flask", "--app=media", "run", f"--port={self.port}").wait_for_port(
            self.port
        )
        return self

    def start_worker(self):
        self.worker = self.spawn("-m", "flask", "--app=media", "temporal", "worker").wait_for(READY)


@contextmanager
def sandbox(**env):
    """Gives the Temporal server, and a function that starts an app of a given class."""
    with ExitStack() as stack:
        keys = ("--search-attribute=Customer=Keyword", "--search-attribute=Stage=Keyword")
        server = stack.enter_context(
            TemporalServer(*keys, *FAST, *FAST_FILE, ui=True, lasting=True)
        )
        env |= {
            "TEMPORAL_ADDRESS": server.address,
            "SANDBOX_DATA": stack.enter_context(tempfile.TemporaryDirectory(prefix="tenuto-")),
        }
        yield (
            server,
            lambda kind: kind(stack, {"DJANGO_SUPERUSER_PASSWORD": "admin", **env}).start(),
        )
