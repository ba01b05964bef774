import importlib
import os
import signal
import sys

import django
from django.core.management import call_command
from django.db import connections

from scripts.processes import free_port
from scripts.servers import FAST, PostgresServer, TemporalServer
from tenuto._worker.local_server import FAST_FILE

MODULES = {
    "starts": ("start", "outbox", "inside"),
    "peers": ("dbos",),
    "job_queues": ("queues",),
    "workers": ("throughput", "orm", "open_workflows", "growth"),
    "jobs": ("enqueue", "processes", "rate", "semaphore", "crowds", "mapping"),
    "backlogs": ("outbox_growth",),
    "pages": ("dashboard",),
    "actions": ("actions",),
    "imports": ("imports",),
    "others": ("flags", "kit", "tokens", "schedules"),
}
ROWS = {row: module for module, rows in MODULES.items() for row in rows}
# `dbos` is about the server of `--dev`. For the others, a state in memory would pass 20 GiB.
ON_DISK = ("dbos", "mapping", "schedules")


def main(rows):
    if not set(rows) <= ROWS.keys():
        sys.exit(f"The rows are: {' '.join(ROWS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.path.append(os.environ["BENCH_PEERS"])
    with PostgresServer() as postgres:
        os.environ["DJANGO_SETTINGS_MODULE"] = "benchmarks.app.settings"
        os.environ["BENCH_POSTGRES_PORT"] = str(postgres.port)
        os.environ["BENCH_POSTGRES"] = postgres.url("postgres")
        port = free_port()
        os.environ["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
        django.setup()
        call_command("migrate", verbosity=0)
        from tenuto_django import temporal

        for row in rows or ROWS:
            run = getattr(importlib.import_module(f"benchmarks.{ROWS[row]}"), row)
            on_disk = FAST_FILE if row in ON_DISK else ()
            print(f"[{row}]", flush=True)
            temporal._application.reset()
            # A new one, which has no other row's load.
            os.environ["BENCH_METRICS"] = str(free_port())
            metrics = f"--metrics-port={os.environ['BENCH_METRICS']}"
            with TemporalServer(*FAST, *on_disk, metrics, lasting=bool(on_disk), port=port):
                run()
        connections.close_all()


main(sys.argv[1:])
