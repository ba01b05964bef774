import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import httpx2
import psutil
import pytest

from scripts.processes import free_port, wait_until
from scripts.servers import TemporalServer

APP = """
    import os, pathlib, subprocess, time, sqlalchemy, tenuto, tenuto.sqlalchemy
    from temporalio import workflow
    engine = sqlalchemy.create_engine("sqlite:///app.db")
    temporal = tenuto.Temporal(modules="main", database=engine, concurrency=2)

    @tenuto.activity(start_to_close_timeout=600, auto_heartbeat=True, heartbeat_timeout=3)
    def work(number: int) -> int:
        print("began")
        while pathlib.Path("hold").exists():
            time.sleep(0.02)
        if number < 0:
            assert subprocess.run(["sh", "-c", "true & exit 3"]).returncode == 3
        return os.getpid()

    @workflow.defn
    class Job:
        @workflow.run
        async def run(self, number: int) -> int:
            return await work.execute(number)
"""
WORKER = ("tenuto", "--app", "main:temporal", "worker")


@pytest.fixture
def app(project):
    return project.write({"main.py": APP})


def get(port, path):
    return httpx2.get(f"http://127.0.0.1:{port}{path}", trust_env=False)


def metrics_at(port):
    lines = [line for line in get(port, "/metrics").text.splitlines() if not line.startswith("#")]
    return {line.partition("{")[0].split()[0]: float(line.split()[-1]) for line in lines}


def health(port):
    return get(port, "/live").status_code, get(port, "/ready").status_code


def test_health_follows_the_pollers_through_a_restart_of_temporal(app, id):
    server, port = TemporalServer(lasting=True), free_port()
    app.env["TEMPORAL_ADDRESS"] = server.address
    worker = app.start(*WORKER, f"--health={port}").wait_for("The worker waits")
    assert health(port) == (200, 503)
    assert {
        each.laddr.ip
        for each in psutil.Process(worker.pid).net_connections()
        if each.status == "LISTEN"
    } == {"127.0.0.1"}
    with server:
        worker.wait_for("is ready")
        assert (health(port), get(port, "/other").status_code) == ((200, 200), 404)
        server.stop()
        wait_until(lambda: health(port) == (200, 503))
        server.start()
        wait_until(lambda: health(port) == (200, 200))
        assert app.execute("Job", 1, id=id) == worker.pid

        (app.root / "hold").touch()
        app.client.start_workflow("Job", 1, id=id, task_queue=app.queue)
        worker.wait_for("began", times=2).send(signal.SIGTERM)
        wait_until(lambda: health(port) == (200, 503))
        (app.root / "hold").unlink()
        assert worker.wait() == 0


DYING = """
    import asyncio, pathlib, fastapi, tenuto_fastapi
    from temporalio.plugin import SimplePlugin

    class Saboteur(SimplePlugin):
        async def run_worker(self, worker, next):
            running = asyncio.create_task(next(worker))
            while not pathlib.Path("die").exists():
                await asyncio.sleep(0.02)
            await worker.shutdown()
            await running
            raise RuntimeError("the poller died")

    app = fastapi.FastAPI()
    temporal = tenuto_fastapi.Temporal(app, modules="main", worker=True, plugins=[Saboteur("s")])
    app.get("/health")(lambda: temporal.health())
"""


def test_a_dead_poller_ends_the_process_or_fails_the_apps_readiness(app):
    port = free_port()
    app.write({"dying.py": DYING})
    apart = app.start("tenuto", "--app", "dying:temporal", "worker").wait_for("is ready")
    inside = app.start("uvicorn", "dying:app", f"--port={port}").wait_for_port(port)
    wait_until(lambda: get(port, "/health").json() == [True, True])
    (app.root / "die").touch()
    assert apart.wait() == 1
    wait_until(lambda: get(port, "/health").json() == [False, False])
    for process in (apart, inside):
        process.wait_for("the poller died")


def test_metrics_are_the_sdks_and_the_outboxs(app, id):
    script = """
        from main import *
        tenuto.sqlalchemy.metadata.create_all(engine)
        with sqlalchemy.orm.Session(engine) as session, session.begin():
            temporal.outbox(session).get_workflow_handle("absent").cancel()
    """
    app.write({"fail_one.py": script}).run("python", "fail_one.py")
    port = free_port()
    app.start(*WORKER, "--metrics", f"localhost:{port}").wait_for("is ready")
    app.execute("Job", 1, id=id)

    def metrics():
        return metrics_at(port)

    wait_until(
        lambda: (
            metrics().get("tenuto_outbox_failed")
            == 1
            == metrics().get("temporal_workflow_completed")
        ),
        lambda: str(metrics()),
        20,
    )
    assert metrics()["tenuto_outbox_depth"] == metrics()["tenuto_outbox_oldest_age_seconds"] == 0
    for option in ("--metrics", "--health"):
        assert f"error: {option} can't listen on" in app.run(*WORKER, option, str(port), status=1)


def test_the_gauges_show_other_namespaces_and_never_an_empty_outbox_that_they_cant_read(app):
    script = """
        from main import *
        tenuto.sqlalchemy.metadata.create_all(engine)
        with sqlalchemy.orm.Session(engine) as session, session.begin():
            temporal.outbox(session).start_workflow(Job.run, 1, id="astray")
    """
    app.write({"mistype.py": script}).run("python", "mistype.py", TEMPORAL_NAMESPACE="defualt")
    port = free_port()
    app.start(*WORKER, "--metrics", port).wait_for("is ready")

    def gauges(*names):
        found = metrics_at(port)
        return " ".join(str(found.get(f"tenuto_outbox_{name}")) for name in names)

    wait_until(lambda: gauges("readable", "depth", "other_namespaces") == "1.0 1.0 1.0")
    with closing(sqlite3.connect(app.root / "app.db")) as blocker:
        blocker.execute("BEGIN EXCLUSIVE")
        wait_until(lambda: gauges("readable", "depth", "failed") == "0.0 nan nan")


def test_three_workers_share_a_queue_and_outlive_one(app, id):
    (app.root / "hold").touch()
    workers = [app.start(*WORKER) for _ in range(3)]
    handles = [
        app.client.start_workflow("Job", n, id=f"{id}-{n}", task_queue=app.queue) for n in range(12)
    ]
    for worker in workers:
        worker.wait_for("began")
    workers[0].kill()
    (app.root / "hold").unlink()
    assert {handle.result(timeout=90) for handle in handles} == {
        worker.pid for worker in workers[1:]
    }


def can_unshare():
    return (
        shutil.which("unshare")
        and subprocess.run(["unshare", "-rpf", "true"], capture_output=True).returncode == 0
    )


@pytest.mark.skipif(not can_unshare(), reason="this machine can't make a PID namespace")
def test_as_pid_1_it_reaps_orphans_and_stops_on_sigterm(app, id):
    outer = app.start("unshare", "-rpf", *WORKER).wait_for("is ready")
    [init] = psutil.Process(outer.pid).children()
    assert app.execute("Job", -1, id=id) > 1
    wait_until(lambda: len(init.children()) == 1)
    init.terminate()
    assert outer.wait() == 0
