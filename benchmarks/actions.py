"""What each feature costs in the actions that Temporal Cloud bills, as the server counts them."""

import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

import tenuto
from benchmarks.app import jobs
from benchmarks.jobs import workers
from benchmarks.measuring import new_id, show
from benchmarks.pages import load
from scripts.processes import wait_until
from tenuto_django import temporal

_ACTION = re.compile(r'^action\{.*action_type="([^"]+)".*\} (\S+)$', re.MULTILINE)
_SECONDS = 30


def _counts():
    time.sleep(2)  # The server publishes its counters once a second.
    text = httpx2.get(
        f"http://127.0.0.1:{os.environ['BENCH_METRICS']}/metrics", trust_env=False
    ).text
    counts = Counter()
    for kind, number in _ACTION.findall(text):
        counts[kind] += float(number)
    return counts


def _count(what, work, units=1):
    before = _counts()
    work()
    spent = _counts() - before
    kinds = ", ".join(f"{number / units:.3g} {kind}" for kind, number in spent.most_common())
    show(what, f"{spent.total() / units:.3g} ({kinds})")


def _until_all_have_ended():
    def has_none():
        return not temporal.client.count_workflows("ExecutionStatus = 'Running'").count

    for _ in range(2):  # The list lags.
        time.sleep(1)
        wait_until(has_none)


def actions():
    client = temporal.client

    def each_job(activity, count):
        for number in range(count):
            activity.enqueue(number)
        _until_all_have_ended()

    def mapped(count, batch_size):
        client.execute_workflow(jobs.Mapping.run, count, batch_size, id=new_id())

    def turns(count):
        client.execute_workflow(jobs.Turns.run, count, id=new_id(), timeout=None)

    def read(handle, timeout):
        with suppress(tenuto.WaitTimeoutError):
            list(handle.events(timeout=timeout))

    def watch():
        for _ in range(_SECONDS // 5):
            load("")
            time.sleep(5)

    minutes = _SECONDS / 60
    with workers(), ThreadPoolExecutor() as threads:
        _count("a job", lambda: each_job(jobs.add_one, 100), 100)
        _count("a batched job", lambda: each_job(jobs.add_one.batched(), 10_000), 10_000)
        _count("  with wait=2", lambda: each_job(jobs.add_one.batched(wait=2), 10_000), 10_000)
        _count("a map's item", lambda: mapped(200, 1), 200)
        _count("  in batches of 500", lambda: mapped(10_000, 500), 10_000)
        _count("a semaphore's turn", lambda: turns(50), 50)
        _count("a minute of an idle worker", lambda: time.sleep(_SECONDS), minutes)
        stream = jobs.write_tokens.with_options(start_to_close_timeout=600)
        _count("a minute of streaming", lambda: read(stream.enqueue(_SECONDS * 100), None), minutes)
        _until_all_have_ended()
        holder = client.start_workflow(jobs.Gate.run, "held", id=new_id())
        reading = threads.submit(read, holder, _SECONDS + 15)
        time.sleep(11)
        _count("a minute of an idle reader, a holder and the Overview", watch, minutes)
        reading.result()
