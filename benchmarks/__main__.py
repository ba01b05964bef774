import importlib
import os
import signal
import sys

import django
from django.core.management import call_command
from django.db import connections

from scripts.processes import free_port
from scripts.servers import PostgresServer, TemporalServer

ROWS = {
    "start": "starts",
    "outbox": "starts",
    "inside": "starts",
    "throughput": "workers",
    "orm": "workers",
    "open_workflows": "workers",
    "growth": "workers",
    "kit": "others",
    "dbos": "others",
    "backlog": "others",
    **dict.fromkeys(("enqueue", "processes", "many", "rate", "semaphore"), "jobs"),
    **dict.fromkeys(("crowds", "mapping"), "jobs"),
}
# A development server has one shard, and reads that one's tasks 20 times a second. The rows that
# mostly wait for it run a second time without that limit.
UNTHROTTLED = "--dynamic-config-value=history.transferProcessorMaxPollRPS=10000"
ALSO_UNTHROTTLED = ("inside", "orm", "dbos", "semaphore")
# With its state in memory, the server grows past 20 GiB at about 100,000 workflows.
ON_DISK = ("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF")


def measure(row, server):
    from tenuto_django import temporal

    temporal._application.reset()
    with server:  # A new one, which has no other row's load.
        row()


def main(rows):
    if not set(rows) <= ROWS.keys():
        sys.exit(f"The rows are: {' '.join(ROWS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.path.append(os.environ["BENCH_PEERS"])
    with PostgresServer() as postgres:
        os.environ["DJANGO_SETTINGS_MODULE"] = "benchmarks.app.settings"
        os.environ["BENCH_POSTGRES_PORT"] = str(postgres.port)
        port = free_port()
        os.environ["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
        django.setup()
        call_command("migrate", verbosity=0)
        for row in rows or ROWS:
            run = getattr(importlib.import_module(f"benchmarks.{ROWS[row]}"), row)
            on_disk = ON_DISK if row in ("backlog", "mapping") else ()
            options = (*on_disk, *[UNTHROTTLED] * (row in ("many", "crowds", "mapping")))
            measure(run, TemporalServer(*options, lasting=bool(on_disk), port=port))
            if row in ALSO_UNTHROTTLED:
                print("  and on an unthrottled server:")
                measure(run, TemporalServer(UNTHROTTLED, port=port))
        connections.close_all()


main(sys.argv[1:])
