import sys

import pytest
from django.db import transaction

import tenuto
from scripts.processes import wait_until
from tests.site import ledgers

KINDS = ["django-postgres", "sync-sqlite", "async-postgres", "flask-sqlite"]
SOURCE = """
    @tenuto.activity(start_to_close_timeout=20, transactional=True, max_attempts=2)
    {kind} enqueue_twice() -> None:
        {call}(f"attempt {{activity.info().attempt}}")
        if activity.info().attempt == 1:
            raise ConnectionError
"""


def make(with_ledger, kind, **options):
    is_async = kind.startswith("async")
    words = ("async def", "await post.aenqueue") if is_async else ("def", "post.enqueue")
    store = with_ledger(kind, SOURCE.format(kind=words[0], call=words[1]), **options)
    return store, sys.modules[store.app.registry.declared["post"].function.__module__]


@pytest.mark.parametrize("kind", KINDS)
def test_only_a_committed_job_runs_and_a_repeated_id_is_no_failure(with_ledger, kind, id):
    store, flows = make(with_ledger, kind)
    job = flows.post.with_options(id=id)
    with store.transaction() as outbox:
        with store.savepoint_rolled_back():
            outbox.enqueue(flows.post, "rolled back")
        outbox.enqueue(job, "first", detail=1)
        handle = outbox.enqueue(job, "second")
        many = outbox.enqueue_many(flows.post, ["one", "two"], batch_size=2)
    # With no worker yet, the repeat is sure to find the first job open.
    wait_until(lambda: not store.sql("SELECT id FROM tenuto_outbox"))
    with store.temporal.worker():
        result = handle.result()
        assert getattr(result, "_target", result) == "first"
        many.result()
    assert store.ledger() == ["first", "one", "two"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_transactional_activity_enqueues_with_its_commit(with_ledger, kind):
    store, flows = make(with_ledger, kind)
    with store.temporal.worker():
        store.temporal.client.enqueue(flows.enqueue_twice).result()
        wait_until(store.ledger)
    assert store.ledger() == ["attempt 2"]


@pytest.mark.parametrize("timing", [{}, {"debounce": 0.1}])
def test_a_job_can_be_cancelled_and_replaced_in_one_transaction(with_ledger, id, timing):
    store, flows = make(with_ledger, "sync-sqlite")
    job = flows.post.with_options(id=id)
    with store.temporal.worker():
        store.temporal.client.enqueue(job.with_options(start_delay=600), "old")
        with store.transaction() as outbox:
            outbox.get_workflow_handle(id).cancel()
            outbox.enqueue(job.with_options(**timing), "new")
        assert wait_until(store.ledger) == ["new"]


def test_enqueue_joins_djangos_atomic(with_ledger, id):
    store, flows = make(with_ledger, "django-postgres")
    job = flows.post.with_options(id=id)
    with store.temporal.worker():
        assert job.enqueue("before").result() == "before"
        with transaction.atomic():
            lost = flows.post.enqueue("rolled back")
            transaction.set_rollback(True)
        with transaction.atomic():
            kept, many = job.enqueue("kept"), flows.post.enqueue_many(["a", "b"], batch_size=2)
            with pytest.raises(tenuto.WaitTimeoutError, match="still in the outbox"):
                kept.result(timeout=0.3)
        assert (kept.result(), many.result()) == ("kept", ["a", "b"])
        with pytest.raises(tenuto.WaitTimeoutError, match="was rolled back"):
            lost.result(timeout=0.3)
    assert ledgers.current.store.ledger() == ["a", "b", "before", "kept"]
