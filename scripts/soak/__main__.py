import argparse
import asyncio
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2

import tenuto
from scripts.processes import Process, free_port, wait_until
from scripts.servers import PostgresServer, TemporalServer
from scripts.soak.common import is_rolled_back
from scripts.soak.counting import count
from scripts.soak.orders import NOTES

# Longer than a lease, the longest back-off, and any timeout of the workflow.
STALLED_SECONDS = 40


class Soak:
    def __init__(self, stack, store, mode):
        self.stack, self.store, self.mode = stack, store, mode
        self.postgres = stack.enter_context(PostgresServer())
        self.temporal = stack.enter_context(
            TemporalServer(
                "--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF", lasting=True
            )
        )
        self.client = tenuto.Temporal(address=self.temporal.address).client
        self.database = self.postgres.create_database()
        self.module = f"scripts.soak.on_{store}"
        self.ports = [free_port(), free_port()]
        self.http = stack.enter_context(httpx2.Client(trust_env=False, timeout=30))
        self.finished = 0
        self.is_abandoned = False
        self.query("CREATE TABLE steps (number int, index int, PRIMARY KEY (number, index))")
        self.query("CREATE TABLE ledger (number int)")
        setup = self.spawn(
            sys.executable, "-c", f"import {self.module} as app; app.create_tables()"
        )
        assert setup.wait() == 0, setup.output
        self.processes = [self.start(slot) for slot in range(4)]

    def query(self, sql):
        return self.postgres.query(sql, database=self.database)

    def spawn(self, *command):
        env = {
            "SOAK_MODE": self.mode,
            "SOAK_PORT": str(self.postgres.port),
            "SOAK_DATABASE": self.database,
            "TEMPORAL_ADDRESS": self.temporal.address,
        }
        return self.stack.enter_context(Process(*command, env=env))

    def start(self, slot):
        """Slots 0 and 1 are web processes, and 2 and 3 workers."""
        if slot >= 2:
            return self.spawn("tenuto", f"--app={self.module}:temporal", "worker").wait_for(
                "is ready"
            )
        port, app = self.ports[slot], f"{self.module}:app"
        if self.store == "django":
            command = [
                "gunicorn",
                app,
                f"--bind=127.0.0.1:{port}",
                "--threads=4",
                "--no-control-socket",
            ]
        else:
            command = ["uvicorn", app, f"--port={port}", "--no-access-log"]
        return self.spawn(*command).wait_for_port(port)

    def post(self, number, index):
        """As a patient customer would: again and again, until it is answered."""

        def is_answered():
            with suppress(httpx2.TransportError):
                url = f"http://127.0.0.1:{random.choice(self.ports)}/{number}/{index}"
                return self.http.post(url).is_success

        wait_until(lambda: self.is_abandoned or is_answered(), f"an answer for order {number}", 120)

    def order(self, number):
        for index in range(-1, 0 if is_rolled_back(number) else NOTES):
            self.post(number, index)
        self.finished += 1

    def run(self, orders, kills):
        """Each fault strikes in the middle of a batch of orders."""
        faults = [lambda slot=n % 4: self.kill(slot) for n in range(kills)]
        random.Random(1).shuffle(faults)
        faults.insert(len(faults) // 3, self.temporal.restart)
        faults.insert(2 * len(faults) // 3, self.postgres.restart)
        with ThreadPoolExecutor(6) as customers:
            self.stack.callback(setattr, self, "is_abandoned", True)
            for turn, fault in enumerate(faults):
                first, end = (orders * n // len(faults) for n in (turn, turn + 1))
                batch = [customers.submit(self.order, number) for number in range(first, end)]
                wait_until(lambda half=(first + end) // 2: self.finished >= half, "orders", 300)
                fault()
                for each in batch:
                    each.result()
        self.settle()
        return asyncio.run(count(self.client.sdk, self.query))

    def kill(self, slot):
        self.processes[slot].kill()
        self.processes[slot] = self.start(slot)

    def settle(self):
        """Until all is done or, where something was lost, until nothing moves any more."""
        seen, since = None, time.monotonic()
        while time.monotonic() - since < STALLED_SECONDS and seen != (0, 0):
            [(waiting,)] = self.query("SELECT count(*) FROM tenuto_outbox")
            now = waiting, self.client.count_workflows("ExecutionStatus = 'Running'").count
            if now != seen:
                seen, since = now, time.monotonic()
            time.sleep(2)


def main():
    parser = argparse.ArgumentParser(prog="./dev soak")
    parser.add_argument("--orders", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=32)
    parser.add_argument("--store", choices=["django", "sqlalchemy"], help="or both")
    parser.add_argument("--mode", choices=["outbox", "plain"], help="or both")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    is_as_promised = True
    for mode in [arguments.mode] if arguments.mode else ["outbox", "plain"]:
        for store in [arguments.store] if arguments.store else ["django", "sqlalchemy"]:
            print(
                f"{store}, {mode}: {arguments.orders:,} orders, {arguments.kills} kills",
                flush=True,
            )
            with ExitStack() as stack:
                committed, faults = Soak(stack, store, mode).run(arguments.orders, arguments.kills)
            for name, number in {"committed orders": committed, **faults}.items():
                print(f"  {number:>6,}  {name}", flush=True)
            # The plain way must lose something, or the count proves nothing.
            is_as_promised &= any(faults.values()) == (mode == "plain")
    return 0 if is_as_promised else 1


sys.exit(main())
