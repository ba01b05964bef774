"""Jobs and flow control. The workers are processes of their own."""

import asyncio
import json
import sys
import time
import zlib
from contextlib import ExitStack, contextmanager
from functools import partial

import psutil
from django.conf import settings
from django.test import override_settings

from benchmarks.app import jobs
from benchmarks.measuring import atimed, interleave, new_id, show, show_ratio, timed
from benchmarks.starts import sdk_start
from scripts.processes import Process, wait_until
from tenuto._features.limits.lines import ASK
from tenuto._features.limits.names import line_id
from tenuto_django import temporal


@contextmanager
def workers(count=1):
    own = override_settings(TEMPORAL=settings.TEMPORAL | {"MODULES": [jobs.__name__]})
    command, env = (sys.executable, "-m", "django", "runworker"), {"BENCH_MODULE": jobs.__name__}
    with own, ExitStack() as stack:
        started = [stack.enter_context(Process(*command, env=env)) for _ in range(count)]
        yield [psutil.Process(each.wait_for("is ready").pid) for each in started]


def enqueue():
    with workers(0), asyncio.Runner() as runner:
        contenders = {
            "sdk": sdk_start(runner),
            "blocking": lambda: timed(lambda: jobs.add_one.enqueue(1)),
            "async": lambda: runner.run(atimed(jobs.add_one.aenqueue(1))),
        }
        found = interleave(contenders, rounds=7, repeats=150)
    show_ratio("enqueue, against the SDK's start", found["blocking"], found["sdk"])
    show_ratio("aenqueue", found["async"], found["sdk"])


def processes():
    def eight(activity):
        return timed(lambda: [h.result() for h in [activity.enqueue(10**7) for _ in range(8)]])

    def each_call(in_a_child):
        run = partial(temporal.client.execute_workflow, jobs.Locally.run, 200, in_a_child)
        return timed(lambda: run(id=new_id())) / 200

    with workers():
        cpu = interleave(
            {
                "threads": partial(eight, jobs.spin),
                "children": partial(eight, jobs.spin_in_a_child),
            },
            rounds=5,
        )
        warm = interleave({name: partial(each_call, name) for name in (False, True)}, rounds=5)
    show_ratio("eight CPU-bound jobs: times faster", cpu["threads"], cpu["children"])
    show_ratio("an attempt in a warm child, against a thread", warm[True], warm[False])


def rate():
    with workers(3):
        times = sorted(jobs.limited.enqueue_many(range(420), concurrency=420).result(timeout=None))
    for what, since in (("the first 30 s", times[0]), ("30 s after the first five", times[0] + 5)):
        count = sum(since <= each < since + 30 for each in times)
        show(f"10/s over three workers, in {what}", f"{count / 300:.2f}x")


def semaphore():
    with workers():
        spans = [
            each.result(timeout=None) for each in [jobs.one_second.enqueue() for _ in range(100)]
        ]
    busy = sum(end - began for began, end in spans)
    whole = max(end for _, end in spans) - min(began for began, _ in spans)
    show("one-second jobs keep a semaphore of five busy", f"{busy / whole / 5:.0%}")


def crowds():
    client, line = temporal.client, temporal.client.get_workflow_handle(line_id("one"))

    def in_line():
        first, *rest = line.fetch_history().events
        earlier = first.workflow_execution_started_event_attributes.input.payloads[1].data
        kept = sum(map(len, json.loads(zlib.decompress(earlier)))) if earlier else 0
        return kept + sum(
            each.workflow_execution_signaled_event_attributes.signal_name == ASK for each in rest
        )

    def drain(what, handles, count, limit):
        began = time.monotonic()
        most = max(each.result(timeout=None) for each in handles())
        rate = count / (time.monotonic() - began)
        show(what, f"at most {most} holders, {rate:.0f} turns a second")

    def crowd(key, count, limit):
        return client.start_workflow(jobs.Crowd.run, key, count, limit, id=new_id())

    with workers():
        drain("1,000 keys", lambda: [crowd(f"key {n}", 3, 2) for n in range(1000)], 3000, 2)
        gate = client.start_workflow(jobs.Gate.run, "one", id=new_id())
        wait_until(lambda: len(gate.fetch_history().events) > 6)
        waiting = [crowd("one", 20, 50) for _ in range(150)]
        while in_line() <= 3000:
            time.sleep(5)
        gate.cancel()
        drain("3,000 waiters on one key", lambda: waiting, 3000, 50)


def mapping():
    def cost(count):
        with workers() as [worker]:
            before = worker.memory_info().rss
            run = partial(temporal.client.execute_workflow, jobs.Mapping.run, count, 100)
            seconds = timed(lambda: run(id=new_id(), timeout=None))
            return seconds / count, (worker.memory_info().rss - before) / count

    few, many = cost(10_000), cost(100_000)
    show_ratio("map of 100,000 against 10,000: time an item", [many[0]], [few[0]])
    show_ratio("  memory an item", [many[1]], [few[1]], unit=("KiB", 1 / 1024))
