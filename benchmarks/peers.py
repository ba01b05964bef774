"""Tenuto beside the tools that people choose in its place."""

import os
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import psycopg

from benchmarks.app import jobs
from benchmarks.app.flows import LocalSteps, Steps
from benchmarks.jobs import workers
from benchmarks.measuring import interleave, new_id, show_ratio, timed
from scripts.processes import Process, free_port
from tenuto_django import temporal


@contextmanager
def launched_dbos():
    from dbos import DBOS

    url = os.environ["BENCH_POSTGRES"]
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "WARNING"})

    @DBOS.step()
    def step(number):
        return number + 1

    @DBOS.workflow()
    def steps(count):
        return [step(number) for number in range(count)]

    DBOS.launch()
    yield steps
    DBOS.destroy(destroy_registry=True)


def dbos():
    def execute(flow):
        return timed(lambda: temporal.client.execute_workflow(flow.run, 3, id=new_id()))

    with launched_dbos() as steps, temporal.worker():
        contenders = {
            "dbos": partial(timed, partial(steps, 3)),
            "remote": partial(execute, Steps),
            "local": partial(execute, LocalSteps),
        }
        found = interleave(contenders, rounds=7, repeats=30)
    show_ratio("three steps, against DBOS", found["remote"], found["dbos"], "<= 5x")
    show_ratio("  with local activities", found["local"], found["dbos"], "<= 2.5x")


class Tenuto:
    def __init__(self, stack):
        stack.enter_context(workers(2))
        self.enqueue = jobs.add_one.enqueue

    def wait(self, handles):
        return [each.result(timeout=None) for each in handles]

    def run_many(self, count):
        handle = jobs.add_one.enqueue_many(range(count), batch_size=500, concurrency=4)
        assert handle.result(timeout=None)[-1] == count


class Celery:
    def __init__(self, stack):
        port = free_port()
        os.environ["BENCH_REDIS"] = f"redis://127.0.0.1:{port}"
        from benchmarks.queues import with_celery

        redis = Process("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
        stack.enter_context(redis).wait_for_port(port)
        stack.enter_context(_peer("celery", "-A", with_celery.__name__, "worker", "-c", 2))
        self.enqueue = with_celery.add_one.delay

    def wait(self, results):
        return [each.get(timeout=60) for each in results]

    def run_many(self, count):
        assert self.wait([self.enqueue(number) for number in range(count)])[-1] == count


class Procrastinate:
    def __init__(self, stack):
        from benchmarks.queues import with_procrastinate

        stack.enter_context(with_procrastinate.app.open()).schema_manager.apply_schema()
        app = f"--app={with_procrastinate.__name__}.app"
        for _ in range(2):
            stack.enter_context(_peer("procrastinate", app, "worker", "--concurrency=4"))
        connection = psycopg.connect(os.environ["BENCH_POSTGRES"], autocommit=True)
        self._database, self._task = stack.enter_context(connection), with_procrastinate.add_one

    def enqueue(self, number):
        return self._task.defer(number=number)

    def wait(self, ids):
        """It keeps no results, and tells nobody of an end."""
        unfinished = "SELECT 1 FROM procrastinate_jobs WHERE status IN ('todo', 'doing') LIMIT 1"
        while self._database.execute(unfinished).fetchone():
            time.sleep(0.001 if len(ids) == 1 else 0.02)

    def run_many(self, count):
        self.wait(self._task.batch_defer(*({"number": number} for number in range(count))))


def _peer(*command):
    return Process(sys.executable, "-m", *command, env={"PYTHONPATH": os.environ["BENCH_PEERS"]})


def queues():
    def enqueue(tool):
        sent = []
        seconds = timed(lambda: sent.append(tool.enqueue(1)))
        tool.wait(sent)
        return seconds

    def to_its_result(tool):
        return timed(lambda: tool.wait([tool.enqueue(1)]))

    def one_by_one(tool):
        return 300 / timed(lambda: tool.wait([tool.enqueue(number) for number in range(300)]))

    def many(tool):
        return 10_000 / timed(lambda: tool.run_many(10_000))

    ms, rate = ("ms", 1000), ("a second", 1)
    with ExitStack() as stack:
        tools = {kind.__name__: kind(stack) for kind in (Tenuto, Celery, Procrastinate)}
        for what, measure, rounds, repeats, unit in (
            ("enqueue", enqueue, 5, 30, ms),
            ("enqueue to result", to_its_result, 5, 30, ms),
            ("300 jobs, one by one", one_by_one, 3, 1, rate),
            ("10,000 small jobs", many, 2, 1, rate),
        ):
            contenders = {name: partial(measure, tool) for name, tool in tools.items()}
            found = interleave(contenders, rounds=rounds, repeats=repeats)
            for peer in ("Celery", "Procrastinate"):
                show_ratio(f"{what}, against {peer}", found["Tenuto"], found[peer], unit=unit)
