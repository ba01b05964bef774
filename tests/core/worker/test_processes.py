import json
import os
import signal

import psutil
import pytest
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import TimeoutError as TimedOut

import tenuto
from scripts.processes import free_port, wait_until

APP = """
    import asyncio, contextlib, ctypes, os, pathlib, subprocess, sys, time
    from typing import Annotated
    import fastapi, sqlalchemy, tenuto, tenuto.sqlalchemy, tenuto_fastapi
    from temporalio import activity
    from temporalio.common import RetryPolicy

    engine = sqlalchemy.create_engine(os.environ["URL"])
    tenuto.sqlalchemy.metadata.create_all(engine)  # So its pool has a connection to inherit.
    opened = {}

    @contextlib.asynccontextmanager
    async def lifespan(app):
        opened["by"] = os.getpid()
        yield

    app = fastapi.FastAPI(lifespan=lifespan)
    beats = {"max_heartbeat_throttle_interval": 0.25} if "PROMPT_BEATS" in os.environ else {}
    temporal = tenuto_fastapi.Temporal(app, modules="main", database=engine, worker_options=beats)
    OPTIONS = {"process": True, "max_attempts": 2, "retry_policy": RetryPolicy(0.01)}

    async def opener():
        return opened["by"]

    @tenuto.activity(start_to_close_timeout=20, **OPTIONS)
    def who(*, word: str = "", by: int = fastapi.Depends(opener)) -> dict:
        with engine.connect() as connection:
            backend = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        own = {"pid": os.getpid(), "by": by, "backend": backend, "word": word}
        return own | tenuto.current_context()

    @tenuto.activity(start_to_close_timeout=20)
    def workers_backend() -> int:
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    @tenuto.activity(start_to_close_timeout=20, transactional=True, **OPTIONS)
    def chain() -> str:
        return who.enqueue(word="chained").id

    @tenuto.activity(start_to_close_timeout=20, retry_on=OSError, **OPTIONS)
    async def crash(how: str, times: int) -> list:
        info = activity.info()
        if info.attempt <= times:
            activity.heartbeat({"got to": 7})
            await asyncio.sleep(0.1)
            {
                "segfault": lambda: ctypes.string_at(0),
                "kill": lambda: os.kill(os.getpid(), 9),
                "exit": lambda: os._exit(3),
                "retried": lambda: open("/nowhere"),
                "final": lambda: sys.exit(4),
            }[how]()
        return [info.attempt, *info.heartbeat_details]

    def spin(name):
        helper = subprocess.Popen(["sleep", "600"], start_new_session=name == "hung")
        pathlib.Path("next").write_text(f"{os.getpid()} {helper.pid}")
        pathlib.Path("next").rename(name)
        sum(range(10**15))  # It never lets go of the GIL.

    @tenuto.activity(start_to_close_timeout=1, process=True, max_attempts=1)
    def hang(name: str) -> None:
        spin(name)

    @tenuto.activity(start_to_close_timeout=99, heartbeat_timeout=2, auto_heartbeat=True, **OPTIONS)
    def busy(name: str) -> None:
        spin(name)
"""


@pytest.fixture
def app(project, postgres):
    url = postgres.url(postgres.create_database()).replace("postgresql:", "postgresql+psycopg:")
    project.env["URL"] = url
    return project.write({"main.py": APP})


@pytest.fixture
def worker(app):
    started = app.start("tenuto", "--app", "main:temporal", "worker", "--metrics", free_port())
    return started.wait_for("is ready")


def enqueue(app, name, *args):
    queue = f"{app.queue}@tenuto-jobs"
    return app.client.start_workflow(f"job:{name}", *args, id=os.urandom(8).hex(), task_queue=queue)


def processes_in(app, name):
    file = app.root / name
    wait_until(file.exists)
    return [psutil.Process(int(pid)) for pid in file.read_text().split()]


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return wait_until(lambda: all(map(has_ended, processes)), seconds=20)


def test_a_warm_child_has_its_own_scope_and_its_own_connections(app, worker):
    of_the_worker = enqueue(app, "workers_backend").result()
    with tenuto.bind_context(tenant="acme"):
        first, second = (enqueue(app, "who", word).result() for word in "ab")
    assert (first["word"], first["tenant"]) == ("a", "acme")
    assert first["pid"] == first["by"] == second["pid"] != worker.pid
    assert first["backend"] != of_the_worker
    chained = app.client.get_workflow_handle(enqueue(app, "chain").result()).result()
    assert chained["word"] == "chained"
    psutil.Process(first["pid"]).kill()
    have_ended(
        [each for each in psutil.Process(worker.pid).children(True) if each.pid == first["pid"]]
    )
    assert enqueue(app, "who").result()["pid"] != first["pid"]
    children = psutil.Process(worker.pid).children(recursive=True)
    worker.send(signal.SIGTERM)
    assert worker.wait() == 0
    assert have_ended(children)
    assert "Traceback" not in worker.output


def test_a_crash_fails_only_its_own_attempt(app):
    # By default the core sends a beat only once four fifths of the timeout have gone.
    words = ("tenuto", "--app", "main:temporal", "worker", "--metrics", free_port())
    worker = app.start(*words, PROMPT_BEATS="1").wait_for("is ready")
    bystander = enqueue(app, "busy", "bystander")
    spinning = processes_in(app, "bystander")
    for how in ("segfault", "kill", "exit", "retried"):
        assert enqueue(app, "crash", how, 1).result() == [2, {"got to": 7}]
    for how, words in [("segfault", "was killed by SIGSEGV"), ("final", "SystemExit: 4")]:
        with pytest.raises(WorkflowFailureError) as failure:
            enqueue(app, "crash", how, 2).result()
        assert words in str(failure.value.cause.cause)
    assert worker.output.count("FileNotFoundError: [Errno 2]") == 1
    assert "which is not retried" in worker.output
    assert spinning[0].is_running()
    bystander.cancel()
    assert have_ended(spinning)


def test_a_timeout_kills_the_child_and_what_it_started(app, worker):
    enqueue(app, "who").result()  # A child may take the whole timeout to start.
    handle = enqueue(app, "hang", "hung")
    hung = processes_in(app, "hung")
    with pytest.raises(WorkflowFailureError) as failure:
        handle.result()
    assert isinstance(failure.value.cause.cause, TimedOut)
    assert have_ended(hung)
    worker.wait_for("so its process was killed")


def test_a_timeout_is_logged_though_the_server_cancels_during_the_kill(app, worker):
    enqueue(app, "who").result()
    [server] = psutil.Process(worker.pid).children()
    server.suspend()  # It does the killing. The idle child needs no fork.
    try:
        enqueue(app, "hang", "slow to die")
        worker.wait_for("so its process was killed")
    finally:
        server.resume()


def test_a_worker_whose_fork_server_is_killed_exits(app):
    worker = app.start("tenuto", "--app", "main:temporal", "worker").wait_for("is ready")
    [server] = psutil.Process(worker.pid).children()
    server.kill()
    assert worker.wait() == 1
    assert "forks the children" in worker.output


@pytest.mark.parametrize("flags", [(), ("--processes", "2")], ids=["alone", "supervised"])
def test_no_child_outlives_a_killed_worker(app, flags):
    worker = app.start("tenuto", "--app", "main:temporal", "worker", *flags).wait_for("is ready")
    enqueue(app, "busy", "pids")
    processes_in(app, "pids")
    descendants = psutil.Process(worker.pid).children(recursive=True)
    worker.send(signal.SIGKILL)
    assert have_ended(descendants)


def test_under_django_with_a_worker_inside_the_program(site):
    script = """
        import os, django
        django.setup()
        from django.db import connection
        import tenuto, tenuto_django
        from tests.site.store.models import Order

        def backend():
            Order.objects.count()
            return connection.connection.info.backend_pid

        @tenuto.activity(start_to_close_timeout=20, process=True)
        def in_a_child(number: int) -> tuple[int, int]:
            return os.getpid(), backend()

        def main():
            own = backend()
            with tenuto_django.temporal.worker():
                results = in_a_child.enqueue_many(range(4), batch_size=2).result()
            assert not {os.getpid(), own} & {each for pair in results for each in pair}
            assert backend() == own
    """
    site.write({"script.py": script})
    site.run("python", "-c", "import script; script.main()", TEMPORAL_MODULES="script")


def test_a_child_publishes_though_its_program_had_called_temporal_before(site):
    script = """
        import django
        django.setup()
        import time, tenuto
        from tenuto_django import temporal

        @tenuto.activity(start_to_close_timeout=20, process=True, max_attempts=1)
        def announce(count: int) -> None:
            for number in range(count):
                tenuto.publish(number)
                time.sleep(0.1)  # An LLM's pace.
            tenuto.set_progress(count, count)

        def main():
            one, batch = announce.enqueue(5), announce.enqueue_many([1, 1], batch_size=10)
            with temporal.worker():
                assert [event.value for event in one.events(timeout=30)] == [0, 1, 2, 3, 4]
                assert one.progress() == tenuto.Progress(5, 5)
                batch.result(timeout=30)
                assert [event.value for event in batch.events()] == [0, 0]
    """
    site.write({"script.py": script})
    keys = json.dumps({"one": "A" * 43 + "="})
    main = "import script; script.main()"
    site.run("python", "-c", main, TEMPORAL_MODULES="script", TEMPORAL_ENCRYPTION_KEYS=keys)


LOGGING = """
    import logging, logging.handlers, queue, sys, time, tenuto

    temporal = tenuto.Temporal(modules="main")
    records, to_the_terminal = queue.Queue(), logging.StreamHandler()
    logging.handlers.QueueListener(records, to_the_terminal).start()
    queued, buffered = logging.Logger("queued"), logging.Logger("buffered")
    queued.addHandler(logging.handlers.QueueHandler(records))
    buffered.addHandler(logging.handlers.MemoryHandler(100, target=to_the_terminal))
    buffered.warning("From the import")

    @tenuto.activity(start_to_close_timeout=20, process=True)
    def warm_up() -> None: ...

    @tenuto.activity(start_to_close_timeout=1, process=True, max_attempts=1)
    def talk() -> None:
        queued.warning("Through a queue")
        buffered.warning("Through a buffer")
        print("Printed")
        time.sleep(60)
"""


def test_what_a_child_has_said_outlasts_its_timeout(project):
    project.write({"main.py": LOGGING})
    worker = project.start("tenuto", "--app", "main:temporal", "worker", PYTHONUNBUFFERED="")
    enqueue(project, "warm_up").result()  # A child may take the whole timeout to start.
    with pytest.raises(WorkflowFailureError):
        enqueue(project, "talk").result()
    worker.stop()
    said = ("From the import", "Through a queue", "Through a buffer", "Printed")
    assert [worker.output.count(each) for each in said] == [1] * 4
