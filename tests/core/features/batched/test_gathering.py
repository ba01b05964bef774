import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import pytest
from sqlalchemy import create_engine

import tenuto
from scripts.processes import wait_until
from tenuto._features.outbox.gathering import Gatherer
from tenuto._features.outbox.relay import Relay
from tenuto._features.outbox.requests import read_request
from tenuto._features.outbox.table import OutboxTable
from tenuto._inspection.outbox import adopt
from tests import helpers
from tests.core.features.outbox.outboxes import command, drain, rows, sweep
from tests.helpers import answer
from tests.site.stores import EACH_DATABASE, Awaited


def make(with_ledger, kind, **settings):
    store = with_ledger(kind, "", **settings)
    return store, sys.modules[store.app.registry.declared["post"].function.__module__].post


def fill(store, job, entries):
    with store.transaction() as outbox:
        for entry in entries:
            outbox.enqueue(job, entry)


def sizes(store, count):
    """The sizes of the batches that the server has, once they have that many jobs."""

    def found():
        query = f"TaskQueue = '{store.app.settings.task_queue}@tenuto-jobs'"
        runs = store.temporal.client.list_workflows(query)
        inputs = [answer(store.temporal, "describe", run.id)["input"][0] for run in runs]
        numbers = sorted(int(each.split()[0]) for each in inputs)
        return sum(numbers) >= count and numbers

    return wait_until(found)


@pytest.mark.parametrize("kind", [*EACH_DATABASE, "async-postgres", "flask-sqlite"])
def test_what_commits_is_written_once_and_what_rolls_back_never(with_ledger, kind):
    store, post = make(with_ledger, kind)
    job, entries = post.batched(size=10), [f"entry {number:02}" for number in range(25)]
    with store.transaction() as outbox:
        with store.savepoint_rolled_back():
            outbox.enqueue(job, "rolled back")
        for entry in entries:
            outbox.enqueue(job, entry)
    assert sizes(store, 25) == [5, 10, 10]  # With no worker, so the quick send has made them.
    with store.temporal.worker():
        wait_until(lambda: len(store.ledger()) >= 25)
    assert (store.ledger(), rows(store)) == (entries, [])


@pytest.mark.parametrize("kind", ["django-postgres", "sync-sqlite", "async-postgres"])
def test_a_job_with_no_transaction_commits_at_once(with_ledger, no_quick_send, kind):
    store, post = make(with_ledger, kind)
    assert store.temporal.client.enqueue(post.batched(), "blocking") is None
    if kind == "async-postgres":
        Awaited(store.temporal.aclient, store.runner).enqueue(post.batched(), "async")
    assert rows(store) == [("batched", "gathering")] * (1 + (kind == "async-postgres"))


def test_a_caller_that_holds_the_pools_last_connection_can_enqueue(with_ledger, no_quick_send):
    store, post = make(with_ledger, "sync-sqlite")
    engine = create_engine(store.url, pool_size=1, max_overflow=0, pool_timeout=1)
    app = tenuto.Temporal(database=engine, modules=store.app.settings.modules)
    with engine.connect():
        app.client.enqueue(post.batched(), "entry")
    engine.dispose()
    assert len(rows(store)) == 1


def test_a_batch_goes_when_it_is_full_or_due_and_no_sooner(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    fill(store, post.batched(size=3, wait="10m"), "abcd")
    sweep(store)
    assert (sizes(store, 3), rows(store)) == ([3], [("batched", "gathering")])
    assert store.table.counts()[:3] == (1, 0, 0)
    drain(store)
    assert sizes(store, 4) == [1, 3]


def move_away_and_back(store):
    store.sql("UPDATE tenuto_outbox SET namespace = 'defualt', due_ms = 0")
    adopt(store.table, "defualt")


@pytest.mark.parametrize(
    ("kind", "is_moved"), [*((kind, False) for kind in EACH_DATABASE), ("sync-sqlite", True)]
)
def test_a_job_is_in_one_batch_wherever_its_relay_dies(with_ledger, no_relay, kind, is_moved):
    store, post = make(with_ledger, kind)
    lives = 0
    while True:
        fill(store, post.batched(wait=0), "abc")
        left = iter(range(lives := lives + 1))

        def dying(sql, parameters, left=left):
            if next(left, None) is None:
                raise SystemExit
            return store.execute(sql, parameters)

        with suppress(SystemExit):
            Relay(store.app.connection, OutboxTable(dying, store.table.dialect, "default")).sweep()
            break
        if is_moved:
            move_away_and_back(store)
        drain(store)
    assert lives > 8
    assert sizes(store, 3 * lives) == [3] * lives


def test_a_job_that_has_become_its_batch_is_not_moved_as_it_was_read(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    fill(store, post.batched(wait=0), "abc")
    first = store.table.rows_of("default", None, 1)[0]
    assert Gatherer(store.app.connection, store.table).gather(first.workflow_id).batch
    assert not store.table.adopt(first, first.request)
    drain(store)
    assert sizes(store, 3) == [3]


def test_a_batch_that_cant_be_made_says_why_and_is_made_later(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    fill(store, post.batched(wait=0), "abc")
    group = store.table.waiting(1)[0].workflow_id
    with patch("tenuto._features.outbox.gathering.pack_jobs", side_effect=OSError("No storage.")):
        assert Gatherer(store.app.connection, store.table).gather(group).batch is None
    reasons = [each.reason for each in store.table.waiting(10)]
    assert reasons == ["Its batch can't be made: No storage."] * 3
    drain(store)
    assert sizes(store, 3) == [3]


def test_racing_relays_share_no_job(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-postgres")
    entries = [f"{number:03}" for number in range(300)]
    fill(store, post.batched(size=40, wait=0), entries)
    with patch("tenuto._features.outbox.batch_rows._MS_TO_FINISH", 0), ThreadPoolExecutor() as pool:
        list(pool.map(drain, [store] * 4))
    assert sum(sizes(store, 300)) == 300


def test_large_arguments_make_batches_smaller(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    with store.transaction() as outbox:
        for number, size in enumerate([200_000] * 6 + [1_900_000]):
            outbox.enqueue(post.batched(), str(number), "x" * size)
    assert rows(store)[-1] == ("start", "waiting")
    drain(store)
    with store.temporal.worker():
        wait_until(lambda: store.ledger() == list("0123456"))


def test_a_damaged_row_is_kept_and_holds_up_no_other(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    fill(store, post.batched(wait=0), "abc")
    store.sql("UPDATE tenuto_outbox SET format = 9 WHERE id = (SELECT min(id) FROM tenuto_outbox)")
    drain(store)
    assert (sizes(store, 2), rows(store)) == ([2], [("batched", "failed")])
    store.sql("UPDATE tenuto_outbox SET format = 3")
    command(store, "retry")
    drain(store)
    assert sizes(store, 3) == [1, 2]


def test_tenants_that_can_be_searched_for_share_no_batch(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite", searchable_context="tenant")
    for tenant, entries in (("acme", "ab"), ("globex", "cde")):
        with tenuto.bind_context(tenant=tenant):
            fill(store, post.batched(wait=0), entries)
    drain(store)
    assert sizes(store, 5) == [2, 3]
    assert len(answer(store.temporal, "list", "--context", "tenant=acme", "--type", "post")) == 1


def test_a_copied_request_is_what_the_sdk_would_have_built(with_ledger, no_relay):
    settings = {"searchable_context": "tenant", "fairness_key": "tenant"}
    store, post = make(with_ledger, "sync-sqlite", **settings)
    for tenant, user in (("acme", 1), ("globex", 2), ("acme", 3)):
        with tenuto.bind_context(tenant=tenant, user=user), store.transaction() as outbox:
            outbox.enqueue(post.batched(), tenant, detail=[user])
            outbox.enqueue(post, tenant, detail=[user])
    requests = [read_request(row) for row in store.table.rows_of("default", None, 6)]
    assert len({each.request_id for each in requests} | {e.workflow_id for e in requests}) == 12
    for each in requests:
        each.identity = each.identity.replace(each.request_id, "")
        each.request_id = each.workflow_id = ""
    assert requests[::2] == requests[1::2]


def test_delete_refuses_jobs_that_wait_for_their_batch(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    fill(store, post.batched(wait=600), "ab")
    group = store.table.waiting(1)[0].workflow_id
    assert "it is open work" in helpers.command(store.temporal, "delete", group, status=1)
    assert len(rows(store)) == 2


def test_describe_shows_the_jobs_of_a_batch(with_ledger, no_relay):
    store, post = make(with_ledger, "sync-sqlite")
    fill(store, post.batched(wait=0), "a")
    drain(store)
    assert sizes(store, 1) == [1]
    [batch] = answer(store.temporal, "list", "--type", "post")
    count, jobs = answer(store.temporal, "describe", batch["id"])["input"]
    assert (count, [(id[:5], args) for id, args in jobs.items()]) == ("1 job", [("post-", ["a"])])
