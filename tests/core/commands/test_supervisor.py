import os
import re
import signal

import httpx2
import psutil
import pytest

from scripts.processes import free_port, wait_until

APP = """
    import asyncio, os, pathlib, tenuto
    temporal = tenuto.Temporal(modules="main", graceful_shutdown_timeout=1)
    kept = []

    @tenuto.activity(start_to_close_timeout=100, max_attempts=1)
    async def work(megabytes: int, waits: bool) -> int:
        kept.append(b"x" * megabytes * 10**6)
        print("began")
        while waits and not pathlib.Path("go").exists():
            await asyncio.sleep(0.02)
        return os.getpid()
"""
WORKER, READY = ("tenuto", "--app", "main:temporal", "worker"), "Tenuto worker is ready"


@pytest.fixture
def app(project):
    return project.write({"main.py": APP})


def work(app, megabytes=0, waits=False):
    queue, id = f"{app.queue}@tenuto-jobs", os.urandom(8).hex()
    return app.client.start_workflow(
        "job:work", megabytes, waits, id=id, task_queue=queue, task_timeout=2
    )


def get(port, path):
    return httpx2.get(f"http://127.0.0.1:{port}/{path}", trust_env=False)


def test_one_set_of_probes_and_a_dead_worker_is_replaced(app):
    health, metrics = free_port(), free_port()
    flags = ("--processes", 2, "--health", health, "--metrics", metrics)
    supervisor = app.start(*WORKER, *flags).wait_for(READY, times=2)
    wait_until(lambda: get(health, "ready").status_code == 200)
    pids = {str(each.pid) for each in psutil.Process(supervisor.pid).children()}
    wait_until(lambda: set(re.findall(r'process="(\d+)"', get(metrics, "metrics").text)) == pids)
    comments = re.findall("^# TYPE.*", get(metrics, "metrics").text, re.MULTILINE)
    assert len(comments) == len(set(comments)) > 0
    psutil.Process(work(app).result()).kill()
    supervisor.wait_for("has ended with -9, and is replaced").wait_for(READY, times=3)
    assert get(health, "live").status_code == 200
    supervisor.send(signal.SIGTERM)
    assert supervisor.wait() == 0


@pytest.mark.parametrize(
    ("limit", "megabytes", "words"),
    [(("--max-activities", 1), 0, "has taken 1 attempt"), (("--max-memory", "400MB"), 400, "uses")],
)
def test_one_that_passes_a_limit_finishes_its_work_and_is_replaced(app, limit, megabytes, words):
    supervisor = app.start(*WORKER, *limit).wait_for(READY)
    long = work(app, megabytes, waits=True)
    supervisor.wait_for(words).wait_for(READY, times=2)
    other = work(app).result()
    (app.root / "go").touch()
    assert long.result() != other
    wait_until(lambda: not psutil.pid_exists(long.result()))
    assert "ERROR" not in supervisor.output


def test_a_signal_to_every_process_counts_once_and_the_grace_period_holds(app):
    supervisor = app.start(*WORKER, "--processes", 1).wait_for(READY)
    work(app, waits=True)
    supervisor.wait_for("began")
    for each in psutil.Process(supervisor.pid).children():
        each.terminate()
    supervisor.send(signal.SIGTERM)
    assert supervisor.wait() == 0, supervisor.output
    assert "Second signal" not in supervisor.output


def test_mistakes_end_it_at_once(app):
    assert "not a whole number" in app.run(*WORKER, "--processes", "0", status=2)
    assert "such as 512MB" in app.run(*WORKER, "--max-memory", "512", status=2)
    assert "Nothing runs on the queue" in app.run(*WORKER, "nowhere", "--processes", "2", status=1)
