"""Each incident of the runbook is staged, and its commands are run as they are written."""

import json
import re
import shlex
from pathlib import Path

import pytest

from scripts.processes import wait_until

SECTIONS = (Path(__file__).parents[2] / "docs/runbook.md").read_text().split("\n## ")[1:]
TENUTO = ("tenuto", "--app", "shop")
SHOP = """
    import os, pathlib, tenuto
    from temporalio import workflow
    temporal = tenuto.Temporal(modules="shop", searchable_context=["tenant"])

    def is_broken():
        return pathlib.Path("broken").exists()

    @tenuto.activity(start_to_close_timeout=30, max_attempts=1)
    async def charge(number: int) -> int:
        if is_broken():
            raise KeyError("vat") if number % 5 else LookupError("no such order")
        print(f"charged {number}.", flush=True)
        return number

    @tenuto.activity(start_to_close_timeout=2)
    def render() -> None:
        os._exit(9)

    @tenuto.activity(start_to_close_timeout=30)
    def send_newsletter() -> None: ...

    @tenuto.activity(start_to_close_timeout=30)
    async def note(step: str) -> None:
        print(f"did {step}.", flush=True)

    @workflow.defn
    class Order:
        @workflow.run
        async def run(self) -> int:
            await note.execute("one")
            await note.execute("two")
            return await charge.execute(7)
"""


@pytest.fixture
def shop(project):
    return project.write({"shop.py": SHOP, "broken": ""})


def commands(title):
    [section] = [each for each in SECTIONS if each.startswith(title)]
    [block] = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    return [shlex.split(line) for line in block.splitlines()]


def script(shop, code):
    shop.run("python", "-c", f"from shop import *\n{code}")


def count(shop, kind, status="Running"):
    query = f"WorkflowType = '{kind}' AND ExecutionStatus = '{status}'"
    return shop.client.count_workflows(f"{query} AND TaskQueue STARTS_WITH '{shop.queue}'").count


def wait_for_failures(shop, number):
    wait_until(lambda: count(shop, "tenuto.job.failed.v1") == number, seconds=200)


def test_every_incident_is_staged_here_and_needs_at_most_three_commands():
    assert [len(commands(each[:20])) <= 3 for each in SECTIONS] == [True] * 6


def test_a_supplier_is_down(shop):
    pause, resume, retry = commands("A supplier is down")
    worker = shop.start(*TENUTO, "worker")
    script(shop, "charge.enqueue(1)")
    wait_for_failures(shop, 1)
    shop.run(*pause)
    script(shop, "for number in (2, 3): charge.enqueue(number)")
    wait_until(lambda: shop.run(*TENUTO, "list", "--type=charge").count("is paused") == 2)
    (shop.root / "broken").unlink()
    shop.run(*resume)
    assert "Enqueued 1 job" in shop.run(*retry)
    worker.wait_for("charged", times=3)
    wait_for_failures(shop, 0)  # `status` counts them in the server's list, which lags.
    assert "Nothing needs attention" in shop.run(*TENUTO, "status")


def test_a_bad_deploy_has_failed_many_jobs(shop):
    status, retry, discard = commands("A bad deploy")
    worker = shop.start(*TENUTO, "worker")
    script(shop, "for number in range(50): charge.enqueue(number)")
    wait_for_failures(shop, 50)
    said = shop.run(*status, status=1)
    assert re.search(r"charge +40 +KeyError: 'vat'\ncharge +10 +LookupError: no such order", said)
    (shop.root / "broken").unlink()
    assert "Enqueued 40 jobs" in shop.run(*retry)
    assert "Discarded 10 failures" in shop.run(*discard)
    wait_until(lambda: count(shop, "job:charge", "Completed") == 40)
    wait_for_failures(shop, 0)
    assert worker.output.count("charged") == 40
    shop.run(*status)


def test_one_job_kills_its_worker(shop):
    describe, terminate, retry = commands("One job kills")
    worker = shop.start(*TENUTO, "worker", "--processes=1").wait_for("is ready")
    script(shop, "render.with_options(id='render-7').enqueue()")
    worker.wait_for("attempt 2 of render, for 'render-7'")
    wait_until(lambda: re.search(r"lost +its worker [2-9] times", shop.run(*describe)))
    shop.run(*terminate)
    shop.run(*retry)
    wait_until(lambda: count(shop, "job:render", "Terminated") == 1)
    script(shop, "send_newsletter.enqueue().result(timeout=60)")


def test_a_backlog_must_be_dropped(shop):
    [cancel] = commands("A backlog")
    script(shop, "for _ in range(25): send_newsletter.enqueue()")
    wait_until(lambda: count(shop, "job:send_newsletter") == 25)

    def backlog():
        return json.loads(shop.run(*TENUTO, "status", "--json", status=1))["queues"][0]["backlog"]

    wait_until(lambda: backlog() == 25)
    assert "Asked 25 runs to stop" in shop.run(*cancel)
    shop.start(*TENUTO, "worker")
    wait_until(lambda: count(shop, "job:send_newsletter", "Canceled") == 25)


def test_a_workflow_has_failed_at_its_third_step(shop):
    describe, retry = commands("A workflow has failed")
    worker = shop.start(*TENUTO, "worker")
    shop.run(*TENUTO, "start", "Order", "--id=order-7", "--wait=60", status=1)
    assert re.search("charge +failed .* KeyError: 'vat'", shop.run(*describe))
    (shop.root / "broken").unlink()
    shop.run(*retry)
    assert shop.client.get_workflow_handle("order-7").result(timeout=60) == 7
    assert re.findall(r"did \w+", worker.output) == ["did one", "did two"]


def test_a_customer_asks_to_be_erased(shop):
    terminate, delete = commands("A customer asks")
    shop.start(*TENUTO, "worker")
    script(
        shop,
        """for tenant in ("acme", "other"):
    with tenuto.bind_context(tenant=tenant):
        charge.enqueue(1), send_newsletter.with_options(start_delay=3600).enqueue()""",
    )
    wait_for_failures(shop, 2)
    wait_until(lambda: count(shop, "tenuto.job.ending.v1", "Completed") == 2)
    wait_until(lambda: count(shop, "job:send_newsletter") == 2)
    shop.run(*terminate)
    shop.run(*delete)
    theirs = f"TenutoContext = 'tenant=acme' AND TaskQueue STARTS_WITH '{shop.queue}'"
    wait_until(lambda: not shop.client.count_workflows(theirs).count)
    assert (count(shop, "job:send_newsletter"), count(shop, "tenuto.job.failed.v1")) == (1, 1)
