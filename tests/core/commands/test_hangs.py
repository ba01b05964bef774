"""No state in which a worker does no work and says that all is well."""

import signal

import httpx2
import pytest

from scripts.processes import free_port, wait_until

APP = {
    "main.py": """
        import logging, os
        if os.environ.get("GEVENT"):
            from gevent import monkey
            monkey.patch_all()
        import tenuto
        logging.getLogger("shop").addHandler(logging.StreamHandler())
        logging.getLogger("shop").setLevel(logging.INFO)
        temporal = tenuto.Temporal(
            modules="jobs",
            concurrency=1,
            graceful_shutdown_timeout=0.5,
            worker_options={"max_concurrent_workflow_tasks": 2},
        )
    """,
    "jobs.py": """
        import ctypes, logging, multiprocessing, pathlib, time
        import tenuto
        from temporalio import activity, workflow
        from temporalio.common import RetryPolicy

        ONCE = RetryPolicy(maximum_attempts=1)

        @tenuto.activity(start_to_close_timeout=0.5, retry_policy=ONCE)
        def hang() -> None:
            while not pathlib.Path("go").exists():
                time.sleep(0.02)  # Here it hangs.
            print(f"cancelled: {activity.is_cancelled()}")

        @tenuto.activity(start_to_close_timeout=100)
        async def block() -> None:
            print("blocking")
            while True:
                ctypes.CDLL(None).system(b"sleep 100")  # No handler runs until it returns.

        @tenuto.activity(start_to_close_timeout=20)
        def pool() -> list[int]:
            logging.getLogger("shop").info("the app's own line")
            with multiprocessing.get_context("fork").Pool(2) as pool:
                return pool.map(abs, [-1, -2])

        @workflow.defn(sandboxed=False)
        class Blocked:
            @workflow.run
            async def run(self) -> None:
                time.sleep(300)
    """,
}
WORKER = ("tenuto", "--app", "main:temporal", "worker")
READY = "Tenuto worker is ready"


@pytest.fixture
def app(project):
    return project.write(APP)


def job(app, name, id, seconds=100):
    options = {"task_queue": app.queue, "start_to_close_timeout": seconds}
    return app.client.start_activity(name, id=id, **options)


def with_probes(app):
    port = free_port()
    worker = app.start(*WORKER, "--health", port).wait_for(READY)
    return worker, lambda: httpx2.get(f"http://127.0.0.1:{port}/live").status_code


def test_an_overdue_attempt_is_logged_and_cancelled_and_fails_the_probe(app, id):
    worker, live = with_probes(app)
    job(app, "hang", id, seconds=0.5)
    worker.wait_for("has outlived its timeout").wait_for("in hang\n")
    assert live() == 503
    (app.root / "go").touch()
    worker.wait_for("cancelled: True")
    wait_until(lambda: live() == 200)


@pytest.mark.once
def test_workflows_that_block_half_the_slots_fail_the_probe(app, id):
    app.env["TENUTO_TIMINGS"] = '{"stalled": 5}'
    _, live = with_probes(app)
    app.client.start_workflow("Blocked", id=id, task_queue=app.queue)
    wait_until(lambda: live() == 503)


def test_the_deadline_holds_while_the_loop_is_blocked(app, id):
    worker = app.start(*WORKER).wait_for(READY)
    job(app, "block", id)
    worker.wait_for("blocking").send(signal.SIGTERM)
    assert worker.wait(30) == 1
    assert "is cut short on attempt 1" in worker.output


def test_a_process_pool_works_and_the_apps_line_shows_once(app, id):
    worker = app.start(*WORKER).wait_for(READY)
    for number in range(2):
        assert job(app, "pool", f"{id}-{number}").result() == [1, 2]
    assert worker.output.count("the app's own line") == 2
    assert "Stopping" not in worker.output
    assert worker.stop() == 0


def test_under_gevent_it_refuses_to_start(app):
    assert "gevent has patched" in app.run(*WORKER, status=1, GEVENT="1")
