"""The series of docs/monitoring.md, its alert rules, and the logs that it says to alert on."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx2
import pytest

from scripts.processes import free_port, wait_until

DOCS = Path(__file__).parents[3] / "docs"
WORKER = ("tenuto", "--app", "main", "worker")
APP = """
    import json, logging, time, sqlalchemy, tenuto, tenuto.sqlalchemy
    from temporalio import activity, workflow
    engine = sqlalchemy.create_engine("sqlite:///app.db")
    temporal = tenuto.Temporal(modules="main", database=engine)

    class AsJson(logging.Formatter):
        def format(self, record):
            return json.dumps([record.name, record.levelname, super().format(record)])

    logging.basicConfig(level=logging.INFO)
    logging.root.handlers[0].setFormatter(AsJson())

    @tenuto.activity(start_to_close_timeout=30, max_attempts=2)
    async def work(fails: bool) -> None:
        if fails:
            raise OSError

    @tenuto.activity(start_to_close_timeout=30)
    async def item(number: int) -> None: ...

    @tenuto.activity(start_to_close_timeout=30, rate_limit="1/h")
    async def scarce() -> None: ...

    @workflow.defn
    class Computing:
        @workflow.run
        async def run(self) -> None:
            with workflow.unsafe.sandbox_unrestricted():
                end = time.monotonic() + 4
                while time.monotonic() < end:
                    pass
"""


@pytest.fixture
def app(project):
    project.write({"main.py": APP})
    script(project, "tenuto.sqlalchemy.metadata.create_all(engine)")
    return project


def script(app, code):
    return app.run("python", "-c", f"from main import *\n{code}")


def records(worker):
    """Everything but the banner must be a record of `logging`."""
    lines = worker.output.split("\n")[:-1]
    return [json.loads(line) for line in lines if not line.startswith(("Tenuto worker", "  "))]


def test_the_series_answer_for_each_activity_and_are_all_in_the_manual(app):
    port = free_port()
    app.start(*WORKER, f"--metrics={port}").wait_for("is ready")
    script(
        app, "work.enqueue(False), work.enqueue(True), item.enqueue_many(range(6), batch_size=3)"
    )

    def value(name, **labels):
        found = re.findall(rf"^{name}{{(.*)}} (\S+)$", page(), re.MULTILINE)
        wanted = [f'{key}="{each}"' for key, each in labels.items()]
        return sum(float(number) for own, number in found if all(each in own for each in wanted))

    def page():
        return httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    wait_until(lambda: value("tenuto_jobs_total") == 3 and value("tenuto_failed_jobs") == 1, page)
    outcomes = ("completed", "retried", "failed")
    assert [value("tenuto_attempts_total", activity="work", outcome=o) for o in outcomes] == [1] * 3
    assert [value("tenuto_jobs_total", activity="work", outcome=o) for o in outcomes] == [1, 0, 1]
    for time in ("wait", "run"):
        assert value(f"tenuto_attempt_{time}_seconds_bucket", activity="item", le="3600") == 6
        assert value(f"tenuto_job_{time}_seconds_bucket", activity="work", le="3600") == 2
    assert value("tenuto_job_wait_seconds_sum", activity="work") >= 1  # Its retry's pause.
    assert value("tenuto_queue_workers", queue=app.queue) == 1
    served = set(re.findall(r"^# TYPE (tenuto_\w+)", page(), re.MULTILINE))
    assert served == set(re.findall(r"\| `(tenuto_\w+)`", (DOCS / "monitoring.md").read_text()))
    assert set(re.findall(r"tenuto_\w+", (DOCS / "alerts.yml").read_text())) <= served


def test_the_backlog_has_the_side_queues_and_needs_no_worker(app, id):
    worker = app.start(*WORKER).wait_for("is ready")
    # The first uses up the hour's rate. Its line in the log comes before its last task has ended.
    script(app, "scarce.enqueue().result()")
    script(app, f"for n in range(4): scarce.with_options(id=f'{id}-{{n}}').enqueue()")
    held = [app.client.get_workflow_handle(f"{id}-{n}") for n in range(4)]
    wait_until(lambda: all(job.describe().raw_description.pending_activities for job in held))
    worker.stop()
    script(app, "for _ in range(25): work.enqueue(False)")
    ask = "import tenuto.ext; print(tenuto.ext.Inspector(temporal).queues()[0].backlog)"
    wait_until(lambda: 25 < int(script(app, ask)) < 30, lambda: script(app, ask))


@pytest.mark.parametrize("has_metrics", [False, True])
def test_a_workflow_that_computes_is_reported_and_all_goes_through_logging(app, id, has_metrics):
    worker = app.start(*WORKER, *[f"--metrics={free_port()}"] * has_metrics).wait_for("is ready")
    handle = app.client.start_workflow("Computing", id=id, task_queue=app.queue)
    worker.wait_for("is stuck").wait_for("temporalio.core")
    handle.terminate()
    name, level, text = next(each for each in records(worker) if "is stuck" in each[2])
    assert (name, level) == ("tenuto.workflow", "ERROR")
    assert f"Computing {id!r}" in text
    assert "didn't yield within 2 second" in text


def test_a_job_that_times_out_before_any_worker_has_it_is_logged_once(app, id):
    script(app, f"work.with_options(id={id!r}, schedule_to_start_timeout=0.01).enqueue(False)")
    worker = app.start(*WORKER).wait_for(f"{id}' failed")
    wait_until(lambda: id in app.run(*WORKER[:-1], "list", "--failed"))
    [line] = [text for *_, text in records(worker) if id in text]
    assert "No worker took the job" in line


def test_the_alert_rules():
    if not (shutil.which("promtool") or os.environ.get("CI")):
        pytest.skip("promtool is not installed")
    cases = Path(__file__).with_name("alerts_test.yml")
    said = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert said.returncode == 0, said.stdout + said.stderr
    names = re.findall(r"alert: (\w+)", (DOCS / "alerts.yml").read_text())
    assert [name for name in names if name not in cases.read_text()] == []
