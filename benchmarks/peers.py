"""A short workflow, beside DBOS."""

import os
from contextlib import contextmanager
from functools import partial

from benchmarks.app.flows import LocalSteps, Steps
from benchmarks.measuring import interleave, new_id, show_ratio, timed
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
    show_ratio("three steps, against DBOS", found["remote"], found["dbos"])
    show_ratio("  with local activities", found["local"], found["dbos"])
