"""Small jobs, beside Celery and Procrastinate."""

import gc
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.app import jobs
from benchmarks.jobs import workers
from benchmarks.measuring import interleave, show, show_ratio, timed
from scripts.processes import Process, free_port, wait_until

MS, RATE, MANY = ("ms", 1000), ("a second", 1), 10_000


def _peer(*command):
    return Process(sys.executable, "-m", *command, env={"PYTHONPATH": os.environ["BENCH_PEERS"]})


def _start_celery(stack):
    port = free_port()
    os.environ["BENCH_REDIS"] = f"redis://127.0.0.1:{port}"
    from benchmarks.queues import with_celery

    redis = Process("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    stack.enter_context(redis).wait_for_port(port)
    stack.callback(gc.collect)  # A result that is freed after Redis has gone waits for it.
    worker = ("celery", "-A", with_celery.__name__, "worker", "-c", 2)
    stack.enter_context(_peer(*worker))
    # celery-batches must be free to fetch a whole batch.
    stack.enter_context(_peer(*worker, "-Q", "batches", "-n", "b", "--prefetch-multiplier", 1000))
    return with_celery


def _start_procrastinate(stack):
    from benchmarks.queues import with_procrastinate

    stack.enter_context(with_procrastinate.app.open()).schema_manager.apply_schema()
    app = f"--app={with_procrastinate.__name__}.app"
    for _ in range(2):
        stack.enter_context(_peer("procrastinate", app, "worker", "--concurrency=4"))
    database = stack.enter_context(psycopg.connect(os.environ["BENCH_POSTGRES"], autocommit=True))

    def wait(pause):
        """It keeps no results, and tells nobody of an end."""
        unfinished = "SELECT 1 FROM procrastinate_jobs WHERE status IN ('todo', 'doing') LIMIT 1"
        while database.execute(unfinished).fetchone():
            time.sleep(pause)

    return with_procrastinate, wait


def _counted(enqueue, count):
    """Enqueue that many one by one. Returns the seconds of a call, and those until all have run."""
    file = Path(os.environ["BENCH_TALLY"])
    wanted, began = file.stat().st_size + count, time.perf_counter()
    for number in range(count):
        enqueue(number)
    call = (time.perf_counter() - began) / count
    wait_until(lambda: file.stat().st_size >= wanted, seconds=120)
    return call, time.perf_counter() - began


def _compare(what, contenders, unit, **rounds):
    found = interleave(contenders, **rounds)
    for peer in [*contenders][1:]:
        show_ratio(f"{what}, against {peer}", found["Tenuto"], found[peer], unit)


def queues():
    with ExitStack() as stack:
        os.environ["BENCH_TALLY"] = stack.enter_context(tempfile.NamedTemporaryFile()).name
        celery, (procrastinate, wait) = _start_celery(stack), _start_procrastinate(stack)
        with workers(2):
            _plain_jobs(celery, procrastinate, wait)
            _batched_jobs(celery, procrastinate)
        with workers(1) as [worker]:
            _many_items(celery, procrastinate, wait, worker)


def _plain_jobs(celery, procrastinate, wait):
    tools = {
        "Tenuto": (jobs.add_one.enqueue, lambda handle: handle.result(timeout=None)),
        "Celery": (celery.add_one.delay, lambda result: result.get(timeout=60)),
        "Procrastinate": (lambda n: procrastinate.add_one.defer(number=n), lambda _: wait(0.001)),
    }

    def enqueue(send, finish):
        sent = []
        seconds = timed(lambda: sent.append(send(1)))
        finish(*sent)
        return seconds

    def to_its_result(send, finish):
        return timed(lambda: finish(send(1)))

    def one_by_one(send, finish):
        return 300 / timed(lambda: [finish(each) for each in [*map(send, range(300))]])

    for what, measure, unit, rounds, repeats in (
        ("a plain job's enqueue", enqueue, MS, 5, 30),
        ("from that to its result", to_its_result, MS, 5, 30),
        ("300 plain jobs, one by one", one_by_one, RATE, 3, 1),
    ):
        contenders = {name: partial(measure, *tool) for name, tool in tools.items()}
        _compare(what, contenders, unit, rounds=rounds, repeats=repeats)


def _batched_jobs(celery, procrastinate):
    tools = {
        "Tenuto": lambda n: jobs.count.batched().enqueue(n),
        "Celery": celery.count_with_a_result.delay,
        "Celery with no results": celery.count.delay,
        "celery-batches": lambda n: celery.in_batches.apply_async([n], queue="batches"),
        "Procrastinate": lambda n: procrastinate.count.defer(number=n),
    }

    def rate(enqueue):
        return MANY / _counted(enqueue, MANY)[1]

    def call(enqueue):
        return _counted(enqueue, 100)[0]

    contenders = {name: partial(call, each) for name, each in tools.items()}
    _compare("a batched job's enqueue", contenders, MS, rounds=5, repeats=3)
    contenders = {name: partial(rate, each) for name, each in tools.items()}
    _compare("10,000 batched jobs, one by one", contenders, RATE, rounds=2, warms_up=False)


def _many_items(celery, procrastinate, wait, worker):
    cpu = []

    def with_tenuto():
        before = sum(worker.cpu_times()[:2])
        handle = jobs.add_one.enqueue_many(range(MANY), batch_size=500, concurrency=4)
        assert handle.result(timeout=None)[-1] == MANY
        cpu.append((sum(worker.cpu_times()[:2]) - before) / MANY)

    def with_celery():
        assert [each.get(timeout=60) for each in [*map(celery.add_one.delay, range(MANY))]][-1]

    def in_chunks():
        chunks = celery.add_one.chunks(zip(range(MANY), strict=True), 500)
        assert chunks.apply_async().get(timeout=60)[-1][-1] == MANY

    def with_procrastinate():
        procrastinate.add_one.batch_defer(*({"number": number} for number in range(MANY)))
        wait(0.02)

    tools = {
        "Tenuto": with_tenuto,
        "Celery": with_celery,
        "Celery's chunks": in_chunks,
        "Procrastinate": with_procrastinate,
    }
    with_tenuto()
    contenders = {name: lambda run=run: MANY / timed(run) for name, run in tools.items()}
    _compare("10,000 items of enqueue_many", contenders, RATE, rounds=2, warms_up=False)
    show("  the worker's CPU for an item", f"{min(cpu) * 1e6:.0f} µs")
