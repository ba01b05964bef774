"""The test kit, a long backlog, and a peer that needs no server."""

import os
import time
from unittest.mock import patch

import psutil
from django.db import connection, transaction

from benchmarks.app.flows import Renewals, Steps
from benchmarks.measuring import interleave, new_id, show, show_ratio, timed
from tenuto._inspection.outbox import open_tables
from tenuto._outbox import recording
from tenuto._outbox.relay import Relay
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
        "about 1 s",
    )


def backlog():
    def drain(count):
        with patch.object(recording, "send_soon", lambda *_: None):
            for _ in range(count // 1000):
                with transaction.atomic():
                    for _ in range(1000):
                        temporal.outbox().start_workflow(
                            Steps.run, 0, id=new_id(), start_delay=86400
                        )
        statements, cpu = [], time.process_time()

        def timing(execute, *statement):
            statements.append(timed(lambda: execute(*statement)))

        with open_tables(temporal._application) as tables, connection.execute_wrapper(timing):
            relay = Relay(temporal._application.connection, tables["default"])
            seconds = timed(relay.sweep)
        assert relay.delivered == count
        spent = seconds, time.process_time() - cpu, sum(statements)
        return [each / count for each in spent], psutil.Process().memory_info().rss / 2**20

    (few, early), (many, late) = drain(10_000), drain(100_000)
    names = ("a backlog of 100,000 rows: time a row, against 10,000", "  in CPU", "  in SQL")
    for what, this, that in zip(names, many, few, strict=True):
        show_ratio(what, [this], [that], "<= 1x")
    show_ratio("  the relay's memory", [late], [early], unit=("MiB", 1))


def dbos():
    from dbos import DBOS

    url = "postgresql://tenuto@127.0.0.1:{BENCH_POSTGRES_PORT}/postgres".format_map(os.environ)
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "WARNING"})

    @DBOS.step()
    def step(number):
        return number + 1

    @DBOS.workflow()
    def steps():
        return [step(number) for number in range(3)]

    DBOS.launch()
    with temporal.worker():
        found = interleave(
            {
                "dbos": lambda: timed(steps),
                "tenuto": lambda: timed(
                    lambda: temporal.client.execute_workflow(Steps.run, 3, id=new_id())
                ),
            },
            rounds=5,
            repeats=30,
        )
    DBOS.destroy(destroy_registry=True)
    show_ratio("a three-step job, against DBOS", found["tenuto"], found["dbos"])
