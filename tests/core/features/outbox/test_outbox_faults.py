"""The outbox when replies are lost, relays freeze, clocks are wrong and databases stall."""

import asyncio
import json
import os
import signal
import threading
import time
import zlib

import psycopg
import pytest
import time_machine
from temporalio.api.workflowservice.v1 import StartWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy

import tenuto
from scripts.processes import wait_until
from scripts.proxy import DroppedError
from scripts.servers import TemporalServer
from tenuto._features.outbox.background import start_relays
from tests.core.features.outbox.outboxes import (
    command,
    drain,
    exists,
    heard,
    on_each_database,
    roll,
    rows,
    send_but_die_before_deleting,
    sweep,
)
from tests.helpers import logged
from tests.site import gates
from tests.site.flows import Inbox, double

on_sqlite = pytest.mark.parametrize("store", ["sync-sqlite"], indirect=True)
ONCE = {"start_signal": "hear", "start_signal_args": ["once"]}


def signal_with_start(store, id, **options):
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id, **ONCE, **options)


@on_each_database
@pytest.mark.parametrize("had_a_run", [True, False], ids=["pinned", "started meanwhile"])
def test_a_signal_with_start_that_a_busy_run_has_buffered_arrives_once(
    store, served, proxy, id, had_a_run
):
    """The relay looks while the signal is out of sight, and sends after the run has continued."""

    def keep_busy():
        served.start_workflow(Inbox.run, [], id=id, start_signal="linger")
        assert gates.is_lingering.wait(30)

    def move_on():
        gates.may_go_on.set()
        roll(store, id)

    async def handle(call):
        if not call.name.startswith("Signal"):
            return await call.forward()
        await asyncio.to_thread(next(before_each_send))
        reply = await call.forward()
        if not replies:
            replies.append(reply)
            raise DroppedError
        return reply

    gates.is_lingering.clear()
    gates.may_go_on.clear()
    if had_a_run:
        keep_busy()
    before_each_send, replies = iter([bool if had_a_run else keep_busy, move_on, bool]), []
    proxy.handle = handle
    signal_with_start(store, id)
    drain(store, through=proxy)
    assert (rows(store), heard(store, id)) == ([], ["once"])


@on_sqlite
def test_a_signal_with_start_from_a_relay_frozen_past_its_lease_arrives_once(
    store, served, proxy, id
):
    def take_over():
        drain(store)
        roll(store, id)

    async def freeze(call):
        if call.name.startswith("Signal"):
            await asyncio.to_thread(take_over)
        return await call.forward()

    served.start_workflow(Inbox.run, [], id=id)
    proxy.handle = freeze
    signal_with_start(store, id)
    sweep(store, through=proxy)
    assert (rows(store), heard(store, id)) == ([], ["once"])


@on_sqlite
def test_a_relay_that_wakes_past_its_lease_sends_nothing(store, no_relay, id, monkeypatch):
    monkeypatch.setattr("tenuto._features.outbox.relay.LEASE_SECONDS", 0)
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id)
    sweep(store)
    assert (rows(store), exists(store, id)) == ([("start", "waiting")], None)


@on_sqlite
def test_a_signal_with_start_still_ends_a_start_delay(store, served, id):
    served.start_workflow(Inbox.run, [], id=id, start_delay=3600)
    signal_with_start(store, id)
    drain(store)
    assert heard(store, id) == ["once"]


@on_sqlite
def test_a_signal_with_start_that_replaces_a_run_does_so_once(store, served, id):
    first = served.start_workflow(Inbox.run, [], id=id)
    signal_with_start(store, id, id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING)
    send_but_die_before_deleting(store)
    second = exists(store, id).run_id
    drain(store)
    ended = served.get_workflow_handle(id, run_id=first.run_id).describe().status
    assert (ended, exists(store, id).run_id) == (WorkflowExecutionStatus.TERMINATED, second)
    assert heard(store, id) == ["once"]


@on_each_database
@pytest.mark.parametrize("minutes", [-2, 2])
def test_the_databases_clock_decides_when_a_lease_ends(store, no_relay, id, minutes):
    with time_machine.travel(time.time() + 60 * minutes), store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id)
    with time_machine.travel(time.time() + 60 * minutes):
        assert store.table.claim(store.table.firsts([id], passing=False))
    assert not store.table.claim(store.table.firsts([id], passing=False))
    with time_machine.travel(time.time() + 120):
        assert not store.table.claim(store.table.firsts([id], passing=False))
    [(until, written)] = store.sql("SELECT due_ms, created_ms FROM tenuto_outbox")
    assert 0 < until / 1000 - time.time() <= 30
    assert -1 < time.time() - written / 1000 < 30


@on_each_database
def test_ids_that_differ_in_case_or_spaces_are_kept_apart(store, served, id):
    others = [id.upper(), f"{id} ", f"{id}\N{GRINNING FACE}", id.replace("e", "é"), id.ljust(1000)]
    served.start_workflow(Inbox.run, [], id=id)
    with store.transaction() as outbox:
        for each in (id, *others):
            outbox.start_workflow(Inbox.run, [], id=each).signal(Inbox.hear, each)
    sweep(store)
    assert rows(store) == [("start", "failed"), ("signal", "waiting")]
    assert [heard(store, each) for each in others] == [[each] for each in others]


@pytest.mark.parametrize(
    "store",
    ["sync-postgres", "sync-mysql-repeatable", "sync-mysql-committed", "sync-mariadb-repeatable"],
    indirect=True,
)
def test_an_open_transaction_holds_up_no_relay(store, no_relay, id):
    with store.transaction() as outbox:
        for number in range(3):
            outbox.start_workflow(Inbox.run, [], id=f"{id}-{number}")
    with store.transaction() as outbox:
        outbox.get_workflow_handle(f"{id}-0").cancel()
        assert command(store, "relay", "--once") == "3 requests sent.\n"


@on_sqlite
def test_a_request_that_is_too_large_is_refused_or_has_failed(store, no_relay, id):
    halves = {"static_details": "x" * (1 << 21), "memo": {"a": "x" * ((1 << 21) - 100)}}
    with store.transaction() as outbox:
        for options in ({"memo": {"a": "x" * (5 << 20)}}, halves):
            with pytest.raises(tenuto.PayloadTooLargeError):
                outbox.start_workflow(Inbox.run, [], id=id, **options)
        outbox.start_workflow(Inbox.run, [], id=id)
    [(stored,)] = store.sql("SELECT request FROM tenuto_outbox")
    request = StartWorkflowExecutionRequest.FromString(stored)
    request.header.fields["large"].data = b"x" * (5 << 20)
    stored = request.SerializeToString()
    store.sql(
        "UPDATE tenuto_outbox SET request = :r, checksum = :c", r=stored, c=zlib.crc32(stored)
    )
    sweep(store)
    assert "failed start" in (said := " ".join(command(store, "status").split()))
    assert "larger than max" in said


def test_the_last_signal_that_a_run_takes_counts_and_the_next_fails(make_store, no_relay, id):
    with TemporalServer("--dynamic-config-value=history.maximumSignalsPerExecution=1") as strict:
        store = make_store("sync-sqlite", address=strict.address)
        store.temporal.client.start_workflow(Inbox.run, [], id=id)
        signal_with_start(store, id)
        send_but_die_before_deleting(store)
        signal_with_start(store, id)
        drain(store)
        [failure] = json.loads(command(store, "status", "--json"))["failures"]
    assert failure["id"] == "2"
    assert "all the signals that the server allows" in failure["reason"]


@on_sqlite
def test_a_bug_in_the_relay_fails_its_row_with_a_traceback(
    store, no_relay, id, monkeypatch, caplog
):
    monkeypatch.setattr("tenuto._features.outbox.delivery.read_request", lambda _: {}["oops"])
    signal_with_start(store, id)
    sweep(store)
    assert logged(caplog, "oops").exc_info
    assert rows(store) == [("signal-with-start", "failed")]


def test_an_api_key_that_cant_be_read_is_an_outage(make_store, no_relay, id):
    store = make_store("sync-sqlite", api_key=lambda: {}["vault"], tls=False)
    signal_with_start(store, id)
    assert "api_key" in command(store, "relay", "--once", status=1)
    assert rows(store) == [("signal-with-start", "waiting")]


@on_each_database
@pytest.mark.parametrize("state", ["missed", "failed"], ids=["new", "as version 1 left it"])
def test_a_job_whose_id_is_taken_is_kept_and_holds_nothing_up(store, no_relay, id, state):
    client = store.temporal.client
    running = client.start_activity(double, 1, id=id)
    with store.transaction() as outbox:
        outbox.start_activity(double, 2, id=id)
    sweep(store)
    assert "Its id is taken" in command(store, "status")
    assert rows(store) == [("job", "missed")]
    store.sql(f"UPDATE tenuto_outbox SET state = '{state}'")
    with store.temporal.worker():
        assert running.result() == 2
        with store.transaction() as outbox:
            outbox.start_activity(double, 3, id=id)
        sweep(store)
        assert client.get_activity_handle(id).result() == 6
    assert rows(store) == [("job", state)]


@pytest.mark.parametrize("kind", ["django-postgres", "django-mysql-repeatable"])
@pytest.mark.parametrize("words", [["--namespace", "defualt"], []], ids=["all", "by id"])
def test_requests_for_a_mistyped_namespace_are_shown_and_can_be_sent(
    make_store, configure, no_relay, id, kind, words
):
    store = make_store(kind)
    settings = {"MODULES": "tests.site.flows"}
    configure(**settings, NAMESPACE="defualt")
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id).signal(Inbox.hear, "a")
    configure(**settings)
    status = json.loads(command(store, "status", "--json"))
    assert (status["waiting"], status["in_other_namespaces"]) == (2, 2)
    assert f"defualt signal {id}" in " ".join(command(store, "status").split())
    assert command(store, "retry") == "0 requests will be sent again.\n"
    words = words or [status["other_requests"][1]["id"]]
    assert command(store, "retry", *words) == "2 requests will be sent again.\n"
    drain(store)
    with store.temporal.worker():
        assert heard(store, id) == ["a"]


@pytest.mark.parametrize("store", ["django-postgres", "async-postgres"], indirect=True)
def test_a_relay_whose_connection_stalls_connects_again(
    store, no_quick_send, id, monkeypatch, caplog
):
    def relays_backends():
        sql = "SELECT pid FROM pg_stat_activity WHERE query LIKE '/* tenuto % SELECT max(id) %'"
        return [pid for (pid,) in store.server.query(sql)]

    monkeypatch.setattr("tenuto._database.deadlines.STATEMENT_SECONDS", 1)
    stop = threading.Event()
    blocker = store.server.url(store.sql("SELECT current_database()")[0][0])
    with psycopg.connect(blocker) as connection:
        connection.execute("LOCK TABLE tenuto_outbox")
        relays = start_relays(store.app, stop)
        stalled = wait_until(relays_backends)[0]
        os.kill(stalled, signal.SIGSTOP)
    try:
        signal_with_start(store, id)
        wait_until(lambda: exists(store, id))
        logged(caplog, "gave no answer in 1 s", "WARNING")
    finally:
        os.kill(stalled, signal.SIGCONT)
        stop.set()
        for thread in relays:
            thread.join()
