import base64
import json
import threading
import uuid
import zlib

import pytest
from django.core.management import call_command
from django.db import connections, transaction
from django.test import Client
from sqlalchemy import create_engine
from sqlalchemy.orm import Session
from temporalio.api.enums.v1 import NamespaceState
from temporalio.api.workflowservice.v1 import UpdateNamespaceRequest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

import tenuto
import tenuto_django
from scripts.processes import wait_until
from scripts.servers import TemporalServer
from tenuto._features.outbox.background import start_relays
from tenuto._features.outbox.quick_send import finish_sending
from tenuto.sqlalchemy import metadata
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
from tests.site.flows import Inbox, double
from tests.site.stores import EACH_DATABASE


@pytest.fixture
def temporal(configure):
    return tenuto_django.temporal


def test_what_is_committed_happens_in_order_with_no_worker_to_relay_it(store, id):
    with tenuto.bind_context(tenant="acme"), store.transaction() as outbox:
        handle = outbox.start_workflow(Inbox.run, [], id=id)
        handle.signal(Inbox.hear, "a")
        with store.savepoint_rolled_back():
            handle.signal(Inbox.hear, "rolled back")
        outbox.start_workflow(Inbox.run, [], id=id, start_signal="hear", start_signal_args=["b"])
        assert not exists(store, id)
    with pytest.raises(LookupError), store.transaction() as outbox:  # noqa: PT012
        outbox.start_workflow(Inbox.run, [], id=f"{id}-never")
        raise LookupError
    with store.transaction() as outbox:
        outbox.get_workflow_handle_for(Inbox.run, id).signal("hear", "c")
    wait_until(lambda: not rows(store))
    with store.temporal.worker():
        assert store.temporal.client.get_workflow_handle(id).query("context") == {"tenant": "acme"}
        assert heard(store, id) == ["a", "b", "c"]
    assert not exists(store, f"{id}-never")


def test_a_workers_relay_sends_what_a_dead_process_left(store, no_quick_send, id):
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id).cancel()
        outbox.start_activity(double, 21, id=f"{id}-job")
    with store.temporal.worker():
        wait_until(lambda: not rows(store))
        with pytest.raises(WorkflowFailureError):
            store.temporal.client.get_workflow_handle(id).result()
        assert store.temporal.client.get_activity_handle(f"{id}-job").result() == 42


def test_the_clients_refusals_come_before_the_row(store, id):
    mistakes = [
        (tenuto.UnknownNameError, lambda outbox: outbox.start_workflow("Inbx", id=id)),
        (TypeError, lambda outbox: outbox.start_workflow(Inbox.run, 7, id=id)),
        (
            TypeError,
            lambda outbox: outbox.start_workflow(Inbox.run, [], id=id, request_eager_start=True),
        ),
        (
            tenuto.UnknownNameError,
            lambda outbox: outbox.get_workflow_handle_for(Inbox.run, id).signal("her"),
        ),
        (
            tenuto.PayloadTooLargeError,
            lambda outbox: outbox.start_workflow(Inbox.run, ["x" * 3_000_000], id=id),
        ),
    ]
    with store.transaction() as outbox:
        for error, mistake in mistakes:
            with pytest.raises(error):
                mistake(outbox)
    assert rows(store) == []


@pytest.mark.parametrize("kind", ["django-postgres", "async-sqlite"])
def test_an_outage_delays_and_never_fails_a_request(make_store, kind, id, caplog):
    late = TemporalServer()
    store = make_store(kind, address=late.address)
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id).signal(Inbox.hear, "a")
    logged(caplog, "connection refused", "WARNING")
    assert command(store, "status").startswith("2 waiting (the oldest for")
    with late:
        drain(store)
        with store.temporal.worker():
            assert heard(store, id) == ["a"]


@pytest.mark.parametrize("kind", ["django-postgres", "async-sqlite"])
def test_a_request_outlasts_any_number_of_tries_in_an_outage(make_store, no_quick_send, kind, id):
    late = TemporalServer()
    store = make_store(kind, address=late.address)
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, ["a"], id=id)
    store.sql("UPDATE tenuto_outbox SET attempts = 500")
    assert "is unavailable" in command(store, "relay", "--once", status=1)
    assert command(store, "status").startswith("1 waiting (the oldest for")
    with late:
        drain(store)
        with store.temporal.worker():
            assert heard(store, id) == ["a"]


def test_a_row_is_encrypted_when_payloads_are(make_store, no_quick_send, id):
    store = make_store("sync-sqlite", encryption_keys={"one": "A" * 43 + "="})
    with tenuto.bind_context(tenant="SECRET"), store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, ["SECRET"], id=id)
    [(request,)] = store.sql("SELECT request FROM tenuto_outbox")
    assert b"SECRET" not in request
    sweep(store)
    with store.temporal.worker():
        assert heard(store, id) == ["SECRET"]


@pytest.mark.parametrize(
    "store", [*EACH_DATABASE, "async-postgres", "async-mysql-repeatable"], indirect=True
)
def test_relays_and_the_quick_send_share_the_work_in_order(store, id):
    ids, words, stop = (
        [f"{id}-{n}" for n in range(8)],
        [str(n) for n in range(12)],
        threading.Event(),
    )
    relays = [thread for _ in range(3) for thread in start_relays(store.app, stop)]
    try:
        for word in words:
            with store.transaction() as outbox:
                for each in ids:
                    outbox.start_workflow(
                        Inbox.run, [], id=each, start_signal="hear", start_signal_args=[word]
                    )
        wait_until(lambda: not rows(store))
    finally:
        stop.set()
        for thread in relays:
            thread.join()
    with store.temporal.worker():
        assert [heard(store, each) for each in ids] == [words] * len(ids)


@on_each_database
@pytest.mark.parametrize("with_start", [False, True])
def test_a_signal_sent_again_after_continue_as_new_arrives_once(store, served, id, with_start):
    served.start_workflow(Inbox.run, [], id=id)
    with store.transaction() as outbox:
        if with_start:
            outbox.start_workflow(
                Inbox.run, [], id=id, start_signal="hear", start_signal_args=["once"]
            )
        else:
            outbox.get_workflow_handle(id).signal(Inbox.hear, "once")
    send_but_die_before_deleting(store)
    sweep(store)
    assert len(rows(store)) == 1, "the dead relay's lease still holds"
    roll(store, id)
    roll(store, id)
    drain(store)
    assert (rows(store), heard(store, id)) == ([], ["once"])


@pytest.mark.parametrize("store", ["sync-sqlite"], indirect=True)
@pytest.mark.parametrize("had_arrived", [False, True])
def test_a_signal_with_start_is_looked_for_in_every_run_since_its_pin(
    store, served, id, had_arrived
):
    first = served.start_workflow(Inbox.run, [], id=id)
    roll(store, id)
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id, start_signal="hear", start_signal_args=["once"])
    if had_arrived:
        send_but_die_before_deleting(store)
    store.sql("UPDATE tenuto_outbox SET run_id = :run", run=first.run_id)
    roll(store, id)
    drain(store)
    assert (rows(store), heard(store, id)) == ([], ["once"])


def test_what_the_servers_own_limit_refuses_has_failed_and_is_no_outage(
    make_store, no_quick_send, id
):
    with TemporalServer("--dynamic-config-value=limit.blobSize.error=100000") as strict:
        store = make_store("sync-sqlite", address=strict.address)
        with store.transaction() as outbox:
            outbox.start_workflow(Inbox.run, ["x" * 200_000], id=id)
        sweep(store)
    assert rows(store) == [("start", "failed")]


def test_a_namespace_that_takes_no_starts_is_an_outage(make_store, no_quick_send, id):
    with TemporalServer("--namespace=retired") as own:
        store = make_store("sync-sqlite", address=own.address, namespace="retired")
        client = store.temporal.client
        request = UpdateNamespaceRequest(
            namespace="retired", update_info={"state": NamespaceState.NAMESPACE_STATE_DELETED}
        )
        client.run(client.sdk.workflow_service.update_namespace(request))

        def is_refused():
            try:
                client.start_workflow(Inbox.run, [], id=uuid.uuid4().hex)
            except tenuto.TenutoError:
                return True

        wait_until(is_refused)
        with store.transaction() as outbox:
            outbox.start_workflow(Inbox.run, [], id=id)
        command(store, "relay", "--once", status=1)
    assert rows(store) == [("start", "waiting")]


@on_each_database
@pytest.mark.parametrize("kind", ["signal", "cancel"])
def test_a_request_pinned_to_a_run_that_it_missed_moves_on(store, served, id, kind):
    first = served.start_workflow(Inbox.run, [], id=id)
    with store.transaction() as outbox:
        handle = outbox.get_workflow_handle(id)
        handle.cancel() if kind == "cancel" else handle.signal(Inbox.hear, "late")
    store.sql("UPDATE tenuto_outbox SET run_id = :run, attempts = 1", run=first.run_id)
    roll(store, id)
    drain(store)
    assert rows(store) == []
    if kind == "signal":
        assert heard(store, id) == ["late"]
    else:
        wait_until(lambda: exists(store, id).status is WorkflowExecutionStatus.CANCELED)


@on_each_database
def test_a_cancellation_sent_again_spares_a_later_run(store, served, id):
    served.start_workflow(Inbox.run, [], id=id)
    with store.transaction() as outbox:
        outbox.get_workflow_handle(id).cancel()
    send_but_die_before_deleting(store)
    wait_until(lambda: exists(store, id).status is WorkflowExecutionStatus.CANCELED)
    served.start_workflow(Inbox.run, ["later"], id=id)
    drain(store)
    assert (rows(store), heard(store, id)) == ([], ["later"])


@on_each_database
@pytest.mark.parametrize(
    "signal",
    [{}, {"start_signal": "hear", "start_signal_args": ["a"]}],
    ids=["start", "with-start"],
)
def test_a_start_sent_again_after_another_run_took_the_id(store, served, id, signal):
    id = f"{id}' OR \"x\\"
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id, **signal)
    send_but_die_before_deleting(store)
    heard(store, id)
    other = served.start_workflow(Inbox.run, [], id=id)
    heard(store, id)
    drain(store)
    assert (rows(store), exists(store, id).run_id) == ([], other.run_id)


@on_each_database
def test_a_failed_request_holds_its_own_id_and_no_other(store, served, id, caplog):
    served.start_workflow(Inbox.run, ["other run"], id=id)
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id).signal(Inbox.hear, "held")
        outbox.start_workflow(Inbox.run, [], id=f"{id}-free")
    sweep(store)
    assert exists(store, f"{id}-free")
    assert rows(store) == [("start", "failed"), ("signal", "waiting")]
    assert "Its id is taken by another run" in logged(caplog, id).getMessage()
    [failure] = json.loads(command(store, "status", "--json"))["failures"]
    shown = " ".join(command(store, "status").split())
    assert f"{failure['id']} failed start {id} Its id is taken" in shown
    assert heard(store, id) == ["other run"]
    assert command(store, "retry", failure["id"]) == "1 request will be sent again.\n"
    drain(store)
    assert heard(store, id) == ["held"]


@on_each_database
def test_a_signal_for_a_closed_workflow_is_kept_but_holds_nothing_up(store, served, id):
    served.start_workflow(Inbox.run, [], id=id)
    heard(store, id)
    with store.transaction() as outbox:
        outbox.get_workflow_handle(id).signal(Inbox.hear, "too late")
        outbox.get_workflow_handle(f"{id}-absent").cancel()
        outbox.start_workflow(Inbox.run, ["next"], id=id)
    assert command(store, "relay", "--once") == "1 request sent.\n"
    assert heard(store, id) == ["next"]
    failures = json.loads(command(store, "status", "--json"))["failures"]
    assert [each["reason"] for each in failures] == [
        "Its workflow has closed.",
        "No workflow has its id.",
    ]
    for each in failures:
        command(store, "discard", each["id"])
    assert command(store, "status") == "0 waiting, 0 failed\n"
    assert "There is no request" in command(store, "discard", failures[0]["id"], status=1)
    assert "is not an ID" in command(store, "retry", "1; DROP TABLE", status=1)


@on_each_database
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("request = :junk", "damaged"),
        ("kind = 'other'", "damaged"),
        ("format = 99", "Its format is 99"),
    ],
)
def test_a_damaged_row_is_kept_with_its_reason(store, no_quick_send, id, damage, reason):
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id)
    store.sql(f"UPDATE tenuto_outbox SET {damage}", junk=b"\n\x00")
    sweep(store)
    assert reason in command(store, "status")


def test_a_row_of_format_1_is_sent(make_store):
    store = make_store("sync-sqlite")
    request = base64.b64decode(
        "CgdkZWZhdWx0Eghmb3JtYXQtMRoHCgVJbmJveCIDCgFxSi93ZWIgb3V0Ym94IGY2MTUyODg2LTE5NzAt"
        "NDI4OC05YzRkLThkNjU5YmVjZTU0ZVIkZjYxNTI4ODYtMTk3MC00Mjg4LTljNGQtOGQ2NTliZWNlNTRlWAHaAQA="
    )
    store.sql(
        "INSERT INTO tenuto_outbox VALUES (1, 1, 'default', 'format-1', 'start', "
        ":request, :sum, 'waiting', '', 0, 0, '', '', 0)",
        request=request,
        sum=zlib.crc32(request),
    )
    sweep(store)
    assert exists(store, "format-1").workflow_type == "Inbox"


def test_missing_tables_say_what_to_run(temporal, server, id, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/empty.db")
    app = tenuto.Temporal(database=engine, modules="tests.site.flows")
    with (
        Session(engine) as session,
        pytest.raises(tenuto.ConfigurationError, match="metadata.create_all"),
    ):
        app.outbox(session).start_workflow(Inbox.run, [], id=id)
    engine.dispose()
    with transaction.atomic():
        connections["default"].cursor().execute("DROP TABLE tenuto_outbox")
        with pytest.raises(tenuto.ConfigurationError, match=r"Run `manage.py migrate`.*0002_"):
            temporal.outbox().start_workflow("Repeat", "save", id=id)
        transaction.set_rollback(True)


def test_the_outbox_needs_its_database_and_its_session(make_store):
    with pytest.raises(tenuto.ConfigurationError, match="need the database setting"):
        tenuto.Temporal().outbox(Session())
    with pytest.raises(TypeError, match=r"outbox\(session\)"):
        make_store("sync-sqlite").temporal.outbox().get_workflow_handle("a").cancel()


def test_both_stores_have_the_same_tables():
    call_command("makemigrations", "tenuto", check=True, dry_run=True, verbosity=0)
    connection = connections["default"]
    with connection.cursor() as cursor:
        for name, table in metadata.tables.items():
            migrated = connection.introspection.get_table_description(cursor, name)
            assert {(c.name, c.null_ok) for c in migrated} == {
                (c.name, c.nullable) for c in table.columns
            }


@pytest.mark.parametrize("status", [200, 500])
def test_atomic_requests(temporal, id, monkeypatch, status):
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    response = Client(raise_request_exception=False).get("/order", {"id": id, "status": status})
    assert response.status_code == status
    monkeypatch.setattr("tenuto._features.outbox.quick_send._EXIT_SECONDS", 60)
    finish_sending()
    if status == 200:
        assert temporal.client.get_workflow_handle(id).describe().workflow_type == "Repeat"
    else:
        with pytest.raises(tenuto.WorkflowNotFoundError):
            temporal.client.get_workflow_handle(id).describe()
