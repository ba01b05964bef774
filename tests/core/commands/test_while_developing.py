import asyncio
import os
import signal
import time

import pytest

from scripts.processes import wait_until
from scripts.proxy import Proxy

pytestmark = pytest.mark.once

APP = """
    import asyncio, os, pathlib, sys, tenuto
    from temporalio import activity
    temporal = tenuto.Temporal(modules="main", graceful_shutdown_timeout=0.1)
    if os.path.exists("keyboard"):
        os.dup2(os.open("keyboard", os.O_RDWR), 0)
    BRIEF = {"start_to_close_timeout": 1, "heartbeat_timeout": 1, "schedule_to_close_timeout": 30}

    @tenuto.activity(**BRIEF)
    def on_a_thread() -> int:
        breakpoint()
        return activity.info().attempt

    @tenuto.activity(**BRIEF)
    async def on_the_loop() -> int:
        breakpoint()
        await asyncio.sleep(0.5)
        return activity.info().attempt

    @tenuto.activity(**BRIEF, process=True)
    def in_a_child() -> int:
        breakpoint()
        return activity.info().attempt

    @tenuto.activity(start_to_close_timeout=20, process=True)
    def warm_up() -> None: ...

    async def slow(fails: bool) -> int:
        print("began", flush=True)
        await asyncio.sleep(100 * (activity.info().attempt == 1 and not fails))
        return activity.info().attempt // (not fails)

    @tenuto.activity(start_to_close_timeout=100, max_attempts=1)
    async def once(fails: bool) -> int:
        return await slow(fails)

    @tenuto.activity(start_to_close_timeout=100, retry_on=())
    async def as_celery(fails: bool) -> int:
        return await slow(fails)

    @tenuto.activity(start_to_close_timeout=100, max_attempts=1)
    async def brief() -> None:
        print("brief has run", flush=True)
"""
WORKER = ("tenuto", "--app", "main:temporal", "worker")
# The SDK's core has a timer of its own, five seconds after the server's.
PAST_EVERY_TIMEOUT = 7


@pytest.mark.parametrize("name", ["on_a_thread", "on_the_loop", "in_a_child"])
def test_a_breakpoint_gives_one_prompt_for_as_long_as_it_takes(project, name):
    os.mkfifo(project.write({"main.py": APP}).root / "keyboard")
    worker = project.start(*WORKER, "--dev").wait_for("is ready")
    if name == "in_a_child":  # A child may take the whole timeout to start.
        project.client.enqueue("warm_up", task_queue=project.queue).result()
    handle = project.client.enqueue(name, task_queue=project.queue)
    worker.wait_for(f"{name}()")
    later = time.monotonic() + PAST_EVERY_TIMEOUT
    wait_until(lambda: time.monotonic() > later)
    (project.root / "keyboard").write_text("continue\n")
    wait_until(lambda: handle.state() == "completed", lambda: worker.output, 10)
    assert handle.result() == 1
    assert worker.output.count(f"{name}()") == 1
    assert "tenuto.activity" not in worker.output


def test_a_deploy_in_mid_job(project):
    worker = project.write({"main.py": APP}).start(*WORKER)
    once, as_celery, raising = (
        project.client.enqueue(name, fails, task_queue=project.queue)
        for name, fails in (("once", False), ("as_celery", False), ("as_celery", True))
    )
    assert worker.wait_for("began", times=3).stop() == 0
    assert (
        "once (id 2) is cut short on attempt 1, since its worker stops. It has no" in worker.output
    )
    project.start(*WORKER)
    assert as_celery.result() == 2
    wait_until(lambda: once.state() == raising.state() == "failed")


def test_a_stopping_worker_runs_a_task_that_was_on_its_way(project, server):
    async def stop_it_in_the_meantime(call):
        reply = await call.forward()
        if call.name == "PollActivityTaskQueue" and b"brief" in reply:
            worker.send(signal.SIGTERM)
            await asyncio.to_thread(worker.wait_for, "Beginning worker shutdown")
            await asyncio.sleep(0.1)  # The network's delay.
        return reply

    with Proxy(server.address, stop_it_in_the_meantime) as proxy:
        project.write({"main.py": APP.replace(", graceful_shutdown_timeout=0.1", "")})
        worker = project.start(*WORKER, TEMPORAL_ADDRESS=proxy.address).wait_for("is ready")
        project.client.enqueue("brief", task_queue=project.queue)
        assert worker.wait() == 0
    assert "brief has run" in worker.output
