import signal

import httpx2
import pytest

from scripts.processes import free_port, is_listening
from scripts.servers import TemporalServer

APP = {
    "main.py": """
        import tenuto
        temporal = tenuto.Temporal(modules="jobs")
    """,
    "jobs/__init__.py": "",
    "jobs/activities.py": """
        import asyncio, pathlib, time
        import tenuto
        from temporalio import activity
        from temporalio.exceptions import CancelledError

        VERSION = "one"

        @tenuto.activity(start_to_close_timeout=100)
        def work(kind: str) -> str:
            print(f"began attempt {activity.info().attempt}")
            while not pathlib.Path("go").exists():
                if kind == "polite" and activity.is_cancelled():
                    raise CancelledError
                time.sleep(0.02)
            return VERSION

        @tenuto.on_queue("jobs-async")
        @tenuto.activity(start_to_close_timeout=100)
        async def work_async(kind: str) -> str:
            print(f"began attempt {activity.info().attempt}")
            while not pathlib.Path("go").exists():
                await asyncio.sleep(0.02)
            return VERSION
    """,
    "jobs/workflows.py": """
        from temporalio import workflow
        from temporalio.common import SearchAttributeKey
        from jobs.activities import work, work_async

        TEAM = SearchAttributeKey.for_keyword("Team")

        @workflow.defn
        class Job:
            @workflow.run
            async def run(self, kind: str) -> str:
                workflow.upsert_search_attributes([TEAM.value_set("a")] if kind == "tagged" else [])
                return await (work_async if kind == "async" else work).execute(kind)
    """,
}
TENUTO = ("tenuto", "--app", "main:temporal")
READY = "Tenuto worker is ready"


@pytest.fixture
def app(project):
    return project.write(APP)


def start(app, id, kind="polite"):
    return app.client.start_workflow("Job", kind, id=id, task_queue=app.queue)


def test_the_banner_says_what_it_serves_and_where_the_ui_is(app, server):
    queue = app.queue
    said = app.start(*TENUTO, "worker", queue).wait_for("activities  ").output
    assert said.splitlines() == [
        READY,
        f"  server  {server.address}, namespace default",
        f"  UI      http://127.0.0.1:{server.port + 1000}/namespaces/default",
        f"  queue   {queue} (20 activities at once)",
        "    workflows   Job",
        "    activities  work",
    ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_polling_and_lets_the_activity_finish(app, id, number):
    worker = app.start(*TENUTO, "worker").wait_for(READY)
    first = start(app, id)
    worker.wait_for("began attempt 1").send(number)
    worker.wait_for("Beginning worker shutdown", times=2)
    second = start(app, f"{id}-late")
    (app.root / "go").touch()
    assert worker.wait() == 0
    assert any(
        e.HasField("activity_task_completed_event_attributes") for e in first.fetch_history().events
    )
    assert not any(
        e.HasField("activity_task_scheduled_event_attributes")
        for e in second.fetch_history().events
    )


@pytest.mark.parametrize("kind", ["polite", "async"])
def test_a_second_signal_cancels_and_another_worker_retries(app, id, kind):
    worker = app.start(*TENUTO, "worker").wait_for(READY)
    handle = start(app, id, kind)
    worker.wait_for("began attempt 1").send(signal.SIGTERM)
    worker.wait_for("Stopping.")
    assert worker.stop() == 0, worker.output
    (app.root / "go").touch()
    app.start(*TENUTO, "worker").wait_for("began attempt 2")
    assert handle.result() == "one"


def test_an_activity_that_ignores_cancellation_cant_hold_the_process(app, id):
    worker = app.start(*TENUTO, "worker", TEMPORAL_GRACEFUL_SHUTDOWN_TIMEOUT="0.1").wait_for(READY)
    start(app, id, "deaf")
    assert worker.wait_for("began attempt 1").stop() == 1
    assert "Activity work (id 1) is cut short on attempt 1" in worker.output
    assert "It will be retried" in worker.output


def test_it_waits_for_a_server_that_is_down_and_never_starts_one(app):
    late = TemporalServer()
    worker = app.start(*TENUTO, "worker", TEMPORAL_ADDRESS=late.address).wait_for(
        "The worker waits"
    )
    assert not is_listening(late.port)
    with late:
        worker.wait_for(READY)
        assert worker.stop() == 0
    assert worker.output.count("The worker waits") == 1
    assert not (app.root / ".temporal").exists()


def test_dev_starts_a_server_keeps_its_state_and_reloads(app, id):
    port = free_port()
    app.env["TEMPORAL_ADDRESS"] = f"localhost:{port}"
    (app.root / "go").touch()
    dev = app.start(*TENUTO, "worker", "--dev").wait_for(READY)
    assert start(app, id, "tagged").result() == "one"
    assert (app.root / ".temporal").stat().st_mode & 0o777 == 0o700
    assert "<html" in httpx2.get(f"http://127.0.0.1:{port + 1000}", trust_env=False).text

    code = app.root / "jobs/activities.py"
    working = code.read_text()
    code.write_text("def broken(")
    dev.wait_for("SyntaxError").wait_for("It starts again when the code changes")
    code.write_text(working.replace('"one"', '"two"'))
    dev.wait_for(READY, times=2)
    assert start(app, f"{id}-2").result() == "two"

    guest = app.start(*TENUTO, "worker", "--dev").wait_for(READY)
    assert guest.stop() == 0
    assert is_listening(port), "a server that was already there is left running"
    assert dev.stop() == 0
    assert not is_listening(port)

    again = app.start(*TENUTO, "worker", "--dev").wait_for(READY)
    assert app.client.get_workflow_handle(id).result() == "one"
    assert again.stop() == 0


def test_reload_ends_with_the_status_of_a_worker_that_has_failed(app):
    app.write({"jobs/more.py": "import not_installed"})
    worker = app.start(*TENUTO, "worker", "--reload").wait_for("when the code changes")
    assert worker.stop() == 1


def test_dev_refuses_an_address_that_is_not_loopback(app):
    said = app.run(*TENUTO, "worker", "--dev", status=1, TEMPORAL_ADDRESS="temporal.invalid")
    assert said.startswith("error: dev_server starts a server on this machine")


def test_a_queue_that_has_nothing(app):
    said = app.run(*TENUTO, "worker", "mail", status=1, TEMPORAL_TASK_QUEUE="main")
    assert said == "error: Nothing runs on the queue 'mail'. The queues are: jobs-async, main.\n"


def test_a_broken_import_is_its_traceback(app):
    app.write({"jobs/more.py": "import not_installed"})
    said = app.run(*TENUTO, "worker", status=1)
    assert 'more.py", line 1' in said
    assert "No module named 'not_installed'" in said


def test_check_is_offline_unless_asked(app):
    down = f"127.0.0.1:{free_port()}"
    assert (
        app.run(*TENUTO, "check", TEMPORAL_ADDRESS=down)
        == "No errors in 1 workflow and 2 activities on 2 queues.\n"
    )
    assert "is unavailable" in app.run(
        *TENUTO, "check", "--connect", status=1, TEMPORAL_ADDRESS=down
    )
    assert "--name Team --type Keyword" in app.run(*TENUTO, "check", "--connect", status=1)


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("main:app", "Try --app main:temporal"),
        ("absent:temporal", "--app names 'absent', which can't be found"),
    ],
)
def test_a_wrong_app_path(app, path, advice):
    assert advice in app.run("tenuto", "--app", path, "check", status=1)
