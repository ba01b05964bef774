import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from scripts.processes import wait_until
from tenuto._database.stores import dialect_for
from tenuto._features.jobs.kept import may_be_retried
from tenuto._features.transactions.pruning import prune_page
from tenuto._features.transactions.table import ResultTable
from tests.core.features.outbox.outboxes import drain, heard, on_each_database, rows, sweep
from tests.site.flows import Inbox


def deliver(store, id, word, **terms):
    with store.transaction() as outbox:
        outbox.get_workflow_handle(id).signal(Inbox.hear, word, **terms)


def start(store, id):
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id)


def test_a_repeated_key_is_dropped_and_one_that_was_rolled_back_is_not(store, served, id):
    start(store, id)
    with suppress(KeyError), store.transaction() as outbox:
        outbox.get_workflow_handle(id).signal(Inbox.hear, "undone", dedupe_key="a")
        raise KeyError
    for word, key in (("first", "a"), ("again", "a"), ("other", "A"), ("long", "é" * 5000)):
        deliver(store, id, word, dedupe_key=key)
    drain(store)
    assert heard(store, id) == ["first", "other", "long"]
    deliver(store, id, "after its end", dedupe_key="a")
    assert rows(store) == []


@pytest.mark.parametrize("store", ["django-postgres"], indirect=True)
def test_deliveries_that_race_leave_one_row(store, no_relay, id):
    together = threading.Barrier(8)

    def race(_):
        together.wait()
        deliver(store, id, "paid", dedupe_key=7)
        store.app.framework.release_thread()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(race, range(8)))
    assert rows(store) == [("signal", "waiting")]


@on_each_database
def test_keys_are_kept_for_seven_days_and_then_forgotten(store, no_relay, id):
    table = ResultTable(store.execute, dialect_for(store._own))
    for days, count in ((0, 1), (7, 1), (2, 2)):
        store.sql(f"UPDATE tenuto_result SET created_ms = created_ms - {days * 86_400_000}")
        prune_page(store.app.connection, table, "", may_be_retried)
        deliver(store, id, "paid", dedupe_key="a")
        assert len(rows(store)) == count


@on_each_database
@pytest.mark.parametrize("is_direct", [False, True])
def test_early_signals_wait_in_order_and_let_the_start_pass(store, served, id, is_direct):
    for word in ("one", "two"):
        deliver(store, id, word, wait_for_start=600)
    deliver(store, id, "impatient")
    sweep(store)
    assert rows(store) == [*[("early-signal", "waiting")] * 2, ("signal", "missed")]
    assert store.table.counts().oldest_waiting_seconds == 0
    served.start_workflow(Inbox.run, [], id=id) if is_direct else start(store, id)
    deliver(store, id, "three")
    drain(store)
    assert heard(store, id) == ["one", "two", "three"]


@pytest.mark.parametrize("store", ["django-postgres"], indirect=True)
def test_the_start_does_not_wait_for_the_early_signals_next_try(store, id):
    deliver(store, id, "early", wait_for_start=600)
    wait_until(lambda: [each for each in store.table.waiting(1) if each.reason])
    store.sql("UPDATE tenuto_outbox SET due_ms = due_ms + 3600000")
    start(store, id)
    wait_until(lambda: not rows(store), seconds=20)
    with store.temporal.worker():
        assert heard(store, id) == ["early"]


@on_each_database
def test_one_whose_start_was_saved_in_time_outlasts_an_outage(store, no_relay, id):
    deliver(store, id, "early", wait_for_start=60)
    start(store, id)
    store.sql("UPDATE tenuto_outbox SET created_ms = created_ms - 3600000")
    drain(store)
    assert rows(store) == []


@on_each_database
def test_one_whose_workflow_never_comes_is_missed_and_kept(store, no_relay, id):
    deliver(store, id, "early", wait_for_start=60)
    store.sql("UPDATE tenuto_outbox SET created_ms = created_ms - 61000")
    drain(store)
    assert rows(store) == [("early-signal", "missed")]


@pytest.mark.parametrize(
    "terms", [{"dedupe_key": ""}, {"dedupe_key": {}}, {"wait_for_start": "soon"}]
)
@pytest.mark.parametrize("store", ["django-sqlite"], indirect=True)
def test_bad_terms_are_refused(store, id, terms):
    with pytest.raises(TypeError, match=next(iter(terms))):
        deliver(store, id, "word", **terms)
