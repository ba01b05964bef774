"""How a relay's work grows with the rows in the outbox, and what that does to a fresh job."""

import itertools
import tempfile
import threading
import time
from contextlib import ExitStack
from unittest.mock import patch

from sqlalchemy import create_engine
from sqlalchemy.orm import Session

import tenuto
from benchmarks.measuring import new_id, show, timed
from scripts.backlogs import multiply
from scripts.processes import wait_until
from scripts.servers import MySQLServer, PostgresServer
from tenuto._features.outbox.background import start_relays, table_of
from tenuto._features.outbox.relay import Relay
from tenuto.sqlalchemy import metadata

SIZES = (10_000, 100_000)


@tenuto.activity(start_to_close_timeout=10)
def unrelated() -> None: ...


def outbox_growth():
    with ExitStack() as stack:
        stack.enter_context(patch("tenuto._features.outbox.recording.send_soon"))
        stack.enter_context(patch("tenuto._features.outbox.relay.logger"))
        postgres, mysql = (stack.enter_context(each()) for each in (PostgresServer, MySQLServer))
        urls = {
            "PostgreSQL": postgres.url(postgres.create_database(), "postgresql+psycopg"),
            "MySQL": mysql.url(mysql.create_database()),
            "SQLite": f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/app.db",
        }
        rows = ("waiting", "missed", "failed", "early")
        for (name, url), state, on_one_id in itertools.product(urls.items(), rows, (True, False)):
            few, many = (measure(url, state, size, on_one_id) for size in SIZES)
            show(
                f"{name}, {state}, {'one id' if on_one_id else 'many ids'}",
                f"a look {many[0] / few[0]:.1f}x, a row {many[1] / few[1] if few[1] else 0:.1f}x, "
                f"a fresh job {few[2]:.2f} s and {many[2]:.2f} s",
            )


def measure(url, state, size, on_one_id):
    """The seconds for one look at the table, for one row that is tried, and for a fresh job."""
    engine = create_engine(url)
    metadata.drop_all(engine)
    metadata.create_all(engine)
    temporal = tenuto.Temporal(modules=__name__, database=engine, task_queue=new_id())
    app, stop = temporal._application, threading.Event()
    [store] = app.databases.stores()
    with Session(engine) as session, session.begin():
        terms = {"wait_for_start": 3600} if state == "early" else {}
        temporal.outbox(session).get_workflow_handle(new_id()).signal("note", **terms)
    with store.connect() as execute:
        stored = "waiting" if state == "early" else state
        multiply(lambda sql: execute(sql, {}), size, state=stored, on_one_id=on_one_id)
        table = table_of(app.connection, store, execute)
        look = min(timed(Relay(app.connection, table).agenda.look) for _ in range(3))

        def fresh_job():
            with Session(engine) as session, session.begin():
                id = temporal.outbox(session).enqueue(unrelated).id
            sql = "SELECT 1 FROM tenuto_outbox WHERE workflow_id = :id"
            return timed(lambda: wait_until(lambda: not execute(sql, {"id": id})))

        began, relays = time.perf_counter(), start_relays(app, stop)
        slowest = max(fresh_job() for _ in range(3))
        time.sleep(2)
        stop.set()
        for thread in relays:
            thread.join()
        took = time.perf_counter() - began
        [(tried,)] = execute("SELECT count(*) FROM tenuto_outbox WHERE attempts > 0", {})
    engine.dispose()
    return look, took / tried if tried > 1 else 0, slowest
