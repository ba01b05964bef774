"""The server's flags, the test kit, live events and many schedules."""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import tenuto
from benchmarks.app import flows, jobs, plain
from benchmarks.app.flows import Steps
from benchmarks.app.renewals import Renewals
from benchmarks.jobs import workers
from benchmarks.measuring import interleave, new_id, show, show_ratio, timed
from benchmarks.workers import each
from scripts.processes import Process
from scripts.servers import FAST, TemporalServer
from tenuto.testing import TemporalEnv
from tenuto_django import temporal


def kit():
    def year():
        with TemporalEnv() as env:
            charge = env.mock("step", return_value=1)
            env.client.start_workflow(Renewals.run, id="customer")
            env.advance(365 * 86400)
        assert charge.call_count == 12

    seconds = sorted(interleave({"year": lambda: timed(year)}, rounds=7)["year"])
    show(
        "a test of a year's renewals, set-up included",
        f"{seconds[3]:.2f} s ({seconds[0]:.2f} to {seconds[-1]:.2f})",
    )


def flags():
    eager, transfer, timer, *partitions = FAST
    choices = {
        "no flag": [],
        "eager activities": [eager],
        "the two rates of reading": [transfer, timer],
        "one partition": partitions,
        "all": FAST,
    }

    def execute(app):
        """Back to back, since a server that has rested allows a burst."""
        run = partial(app.client.execute_workflow, Steps.run, 3)
        return statistics.median(timed(lambda: run(id=new_id())) for _ in range(20))

    with ExitStack() as stack:
        contenders = {}
        for name, options in choices.items():
            address = stack.enter_context(TemporalServer(*options)).address
            app = tenuto.Temporal(address=address, modules=[flows.__name__, plain.__name__])
            stack.enter_context(app.worker())
            contenders[name] = partial(execute, app)
        found = interleave(contenders, rounds=2)
    for name in list(choices)[1:]:
        show_ratio(f"three steps with {name}, against none", found[name], found["no flag"])


def tokens():
    def read(id):
        events = temporal.client.get_workflow_handle(id).events()
        delays = sorted(time.time() - event.value for event in events)
        assert len(delays) == 2000
        return delays

    for readers in (1, 100):
        with workers(), ThreadPoolExecutor(readers) as threads:
            handle = jobs.write_tokens.enqueue(2000)
            delays = max(threads.map(read, [handle.id] * readers), key=sum)
            events = len(handle.fetch_history().events)
        show(
            f"2,000 tokens in 20 s, the slowest of {readers} readers",
            f"{delays[1000]:.2f} s late, {delays[-1]:.2f} s at most, a history of {events}",
        )


def schedules():
    def command(*words):
        with Process(sys.executable, "-m", "django", "temporal", *words) as process:
            assert process.wait(300) == 0, process.output

    def start_a_worker():
        with Process(sys.executable, "-m", "django", "runworker") as process:
            return timed(lambda: process.wait_for("is ready"))

    def measure():
        contenders = {
            "plan": partial(timed, partial(command, "schedules", "plan")),
            "worker": start_a_worker,
            "list": partial(timed, lambda: list(temporal.client.list_schedules())),
        }
        return interleave(contenders, rounds=3)

    def set_one(number):
        return temporal.aclient.set_schedule(
            f"user-{number}", Steps.run, 0, cron="0 9 1 1 *", time_zone="UTC"
        )

    before = measure()
    each(set_one, range(3000))
    while len(list(temporal.client.list_schedules())) < 3000:
        time.sleep(5)
    after = measure()
    added = [late - early for late, early in zip(after["plan"], before["plan"], strict=True)]
    show_ratio("what 3,000 schedules add to `plan`, against a listing", added, after["list"])
    show_ratio("  a worker's start, against none", after["worker"], before["worker"])
