"""One id's backlog, or many waiting signals, must hold up nothing else."""

import threading

import pytest

from scripts.backlogs import multiply
from scripts.processes import wait_until
from tenuto._database.deadlines import (
    DatabaseStalledError,
    _ConnectionThread,
    connect_with_deadline,
)
from tenuto._features.outbox import agenda
from tenuto._features.outbox.relay import Relay
from tests.core.features.outbox.outboxes import exists, heard, on_each_database, sweep
from tests.core.features.outbox.test_webhooks import deliver, start
from tests.site.flows import Inbox


@on_each_database
def test_a_line_behind_missed_rows_is_looked_for_once(store, no_relay, id):
    deliver(store, id, "nobody hears this")
    multiply(store.sql, 3000, state="missed", on_one_id=True)
    multiply(store.sql, 200, state="waiting", on_one_id=True)
    table, statements = store.table, []
    execute = table._execute
    table._execute = lambda sql, values: statements.append(sql) or execute(sql, values)
    Relay(store.app.connection, table).sweep()
    assert store.sql("SELECT DISTINCT state FROM tenuto_outbox") == [("missed",)]
    assert sum("line.state" in each for each in statements) < 10


@on_each_database
@pytest.mark.parametrize("have_been_tried", [False, True])
def test_a_fresh_row_goes_before_signals_that_wait(store, no_relay, id, have_been_tried):
    deliver(store, f"{id}-absent", "early", wait_for_start=600)
    multiply(store.sql, 2000, state="waiting", on_one_id=False)
    start(store, id)
    if have_been_tried:
        store.sql("UPDATE tenuto_outbox SET attempts = 9 WHERE kind = 'early-signal'")
    Relay(store.app.connection, store.table).sweep(lambda: not exists(store, id))
    assert store.sql("SELECT count(*) FROM tenuto_outbox WHERE reason <> ''")[0][0] < 200


@pytest.mark.parametrize("store", ["sync-sqlite"], indirect=True)
def test_a_look_that_was_held_up_puts_off_the_next_only_briefly(store, no_relay, id, monkeypatch):
    start(store, id)
    store.sql("UPDATE tenuto_outbox SET due_ms = created_ms + 3600000")
    times = iter([0, 15])
    monkeypatch.setattr(agenda, "monotonic", lambda: next(times, 25))
    relay = Relay(store.app.connection, store.table)
    relay.agenda.look()
    store.sql("UPDATE tenuto_outbox SET due_ms = 0")
    relay.sweep()
    assert exists(store, id)


@pytest.mark.parametrize("store", ["sync-sqlite"], indirect=True)
def test_a_signal_that_has_waited_long_follows_a_direct_start_at_once(store, no_quick_send, id):
    deliver(store, id, "patient", wait_for_start=600)
    store.sql("UPDATE tenuto_outbox SET due_ms = created_ms + 3600000")
    with store.temporal.worker():
        store.temporal.client.start_workflow(Inbox.run, [], id=id)
        wait_until(lambda: not store.sql("SELECT id FROM tenuto_outbox"), seconds=20)
        assert heard(store, id) == ["patient"]


@pytest.mark.parametrize("store", ["sync-sqlite"], indirect=True)
def test_a_lone_signal_looks_for_its_workflow_every_second(store, no_relay, id):
    deliver(store, id, "patient", wait_for_start=600)
    store.sql("UPDATE tenuto_outbox SET created_ms = created_ms - 200000")
    sweep(store)
    now = store.table.dialect.now_ms
    assert store.sql(f"SELECT due_ms - {now} FROM tenuto_outbox")[0][0] <= 1000


@pytest.mark.parametrize(
    ("store", "sleep", "running"),
    [
        ("sync-postgres", "pg_sleep", "pg_stat_activity WHERE state = 'active' AND query"),
        ("django-mysql-committed", "sleep", "information_schema.processlist WHERE info"),
        ("sync-mariadb-repeatable", "sleep", "information_schema.processlist WHERE info"),
    ],
    indirect=["store"],
)
def test_a_statement_that_is_given_up_is_cancelled(store, monkeypatch, sleep, running):
    def sleepers():
        return store.server.query(f"SELECT 1 FROM {running} LIKE concat('%sleep(', '600)%')")

    def stall():
        with connect_with_deadline(store._own) as execute, pytest.raises(DatabaseStalledError):
            execute(f"SELECT {sleep}(600)", {})

    # Held back, or the statement could be gone before the test has seen it.
    cancel, is_seen = _ConnectionThread.cancel, threading.Event()
    monkeypatch.setattr(_ConnectionThread, "cancel", lambda own: is_seen.wait(60) and cancel(own))
    monkeypatch.setattr("tenuto._database.deadlines.STATEMENT_SECONDS", 1)
    (stalling := threading.Thread(target=stall)).start()
    wait_until(sleepers)
    is_seen.set()
    stalling.join()
    wait_until(lambda: not sleepers(), seconds=20)
