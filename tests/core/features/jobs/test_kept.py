"""A job that has failed for good stays until someone has dealt with it."""

import collections
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, timedelta
from decimal import Decimal

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.common import SearchAttributeKey

import tenuto
from scripts.processes import wait_until
from tenuto._features.jobs import kept
from tenuto._inspection.histories import query_for
from tests.helpers import answer, command, enqueue_many, failed_jobs, forget

CUSTOMER = SearchAttributeKey.for_keyword("Customer")
KEYS = {"one": "A" * 43 + "="}
calls, broken = collections.defaultdict(list), {}


@tenuto.activity(start_to_close_timeout=10, max_attempts=1)
def bill(name: str, amount: Decimal = Decimal(1), padding: str = "") -> str:
    calls[name].append((amount, tenuto.idempotency_key(), dict(tenuto.current_context())))
    if name in broken:
        raise broken[name]
    return name


@tenuto.activity(start_to_close_timeout=10)
def notify(name: str) -> None: ...


@pytest.fixture
def app(make_temporal):
    made = make_temporal(encryption_keys=KEYS, searchable_context="tenant")
    with made.worker():
        yield made


def fail(app, name, *args, error=LookupError("no such card"), **options):
    broken[name] = error
    handle = app.client.enqueue(bill.with_options(**{"id": name} | options), name, *args)
    with pytest.raises(WorkflowFailureError):
        handle.result(timeout=60)
    del broken[name]
    return handle


def test_it_outlasts_the_retention_with_all_that_a_retry_needs(app, id):
    with tenuto.bind_context(tenant="acme"):
        fail(
            app,
            id,
            Decimal("1.10"),
            memo={"for": "Ada"},
            search_attributes=[CUSTOMER.value_set(id)],
        )
    [job] = failed_jobs(app, 1)
    assert (job["id"], job["name"], job["attempts"]) == (id, "bill", 1)
    assert job["cause"] == "LookupError: no such card"
    forget(app, id)
    assert "no such card" in command(app, "list", "--failed", "--context", "tenant=acme")
    assert '"1.10"' in command(app, "describe", id)
    assert app.client.run(kept.may_be_retried(app.client.sdk, id, None))

    assert command(app, "retry", id) == f"Enqueued {id} again.\n"
    handle = app.client.get_workflow_handle(id)
    assert handle.result(timeout=60) == id
    assert calls[id][0] == calls[id][1]
    run = handle.describe()
    assert (app.client.run(run.memo()), run.typed_search_attributes[CUSTOMER]) == (
        {"for": "Ada"},
        id,
    )
    failed_jobs(app, 0)
    assert "has not failed: it is completed" in command(app, "retry", id, status=1)
    assert not app.client.run(kept.may_be_retried(app.client.sdk, id, None))


def test_it_is_encrypted_and_is_no_open_work(app, id):
    handle = fail(app, id, Decimal("987.65"))
    failed_jobs(app, 1)
    keeper = app.client.get_workflow_handle(f"{id}/failed-{handle.describe().run_id}")
    [only_event] = keeper.fetch_history().events  # No worker has had a task for it.
    assert not any(each in only_event.SerializeToString() for each in (b"987.65", b"no such card"))
    run = keeper.describe()
    expires = run.raw_description.workflow_extended_info.execution_expiration_time.ToDatetime(UTC)
    assert round((expires - run.start_time) / timedelta(minutes=1)) == 30 * 24 * 60
    assert [
        run["id"] for run in answer(app, "list", "--query", f"WorkflowId STARTS_WITH '{id}'")
    ] == [id]
    wait_until(lambda: not app.client.count_workflows(query_for(app._application, None)).count)
    assert answer(app, "status", status=1)["open"] == 0


def test_items_that_finished_do_not_run_again_after_the_retention(app, id):
    names = [f"{id}-{number}" for number in range(6)]
    large = [os.urandom(300_000).hex() for _ in names]  # So that they need several parts.
    broken[names[3]] = LookupError()
    job = bill.with_options(id=id)
    app.client.run(enqueue_many(app, job, [names, [Decimal(1)] * 6, large], {"concurrency": 1}))
    [failure] = failed_jobs(app, 1)
    ending = app.client.get_workflow_handle(f"{id}/ending-{failure['run_id']}")
    ending.result(timeout=60)
    forget(app, id)
    del broken[names[3]]
    command(app, "retry", "--type", "bill", "--yes")
    assert app.client.get_workflow_handle(id).result(timeout=60) == names
    assert [len(calls[name]) for name in names] == [1, 1, 1, 2, 1, 1]
    assert calls[names[3]][0] == calls[names[3]][1]


def test_two_causes_are_dealt_with_apart(app, id):
    for number in range(5):
        fail(app, f"{id}-{number}", error=KeyError("vat") if number < 3 else OSError("100% 'full'"))
    failed_jobs(app, 5)
    causes = answer(app, "status", status=1)["causes"]
    assert [(each["cause"], each["count"]) for each in causes] == [
        ("KeyError: 'vat'", 3),
        ("OSError: 100% 'full'", 2),
    ]
    assert "Enqueued 3 jobs" in command(app, "retry", "--cause", "keyerror", "--yes")
    assert "Discarded 2 failures" in command(app, "discard", "--cause", "% 'full'", "--yes")
    failed_jobs(app, 0)
    assert "Enqueued 0 jobs" in command(app, "retry", "--type", "bill", "--yes")
    wait_until(lambda: [len(calls[f"{id}-{number}"]) for number in range(5)] == [2, 2, 2, 1, 1])
    assert "Nothing needs attention" in command(app, "status")


def test_a_retry_that_fails_again_is_listed_once(app, id):
    first = fail(app, id).describe().run_id
    broken[id] = OSError("again")
    command(app, "retry", id)  # At once, so that it races the keeping.
    wait_until(lambda: "again" in command(app, "list", "--failed"))
    app.client.get_workflow_handle(f"{id}/ending-{first}").result(timeout=60)
    assert failed_jobs(app, 1)[0]["cause"] == "OSError: again"
    assert command(app, "discard", id) == "Discarded 1 failure.\n"
    assert "no failure that is still" in command(app, "discard", id, status=1)


def test_a_later_job_with_its_id_settles_it_only_if_it_did_the_same_work(app, id):
    for amount in (1, 2):
        fail(app, id, Decimal(amount))
        failed_jobs(app, amount)  # A retry goes by the order in which they were kept.
    app.client.enqueue(bill.with_options(id=id), id, Decimal(2)).result()
    failed_jobs(app, 2)
    assert "Enqueued 1 job again" in command(app, "retry", "--type", "bill", "--yes")
    app.client.get_workflow_handle(id).result()
    assert [amount for amount, *_ in calls[id]] == [1, 2, 2, 1]
    failed_jobs(app, 0)


def test_a_retry_does_not_hide_that_another_failures_work_has_been_done(app, id):
    for count, amount in enumerate((2, 1), 1):
        fail(app, id, Decimal(amount))
        failed_jobs(app, count)
    app.client.enqueue(bill.with_options(id=id), id, Decimal(2)).result()
    command(app, "retry", id)
    app.client.get_workflow_handle(id).result()
    assert "has not failed" in command(app, "retry", id, status=1)
    assert [amount for amount, *_ in calls[id]] == [2, 1, 2, 1]


def test_two_operators_at_once_run_each_job_once(app, id):
    names = [f"{id}-{number}" for number in range(8)]
    for name in names:
        fail(app, name)
    failed_jobs(app, 8)

    def retry(_):
        with suppress(AssertionError):  # The slower one is refused some.
            command(app, "retry", "--type", "bill", "--yes")

    with ThreadPoolExecutor(2) as threads:
        [*threads.map(retry, range(2))]
    failed_jobs(app, 0)
    assert [app.client.get_workflow_handle(name).result() for name in names] == names
    assert [len(calls[name]) for name in names] == [2] * 8


@pytest.mark.parametrize(
    ("settings", "error"),
    [({}, tenuto.Refusal("No.")), ({"keep_failed_jobs": 0}, OSError())],
    ids=["a refusal", "turned off"],
)
def test_what_is_not_kept(make_temporal, id, settings, error):
    app = make_temporal(**settings)
    with app.worker():
        run_id = fail(app, id, error=error).describe().run_id
        app.client.get_workflow_handle(f"{id}/ending-{run_id}").result(timeout=60)
    assert not app.client.run(kept.find(app.client.sdk, id, run_id))


def test_it_goes_when_it_is_that_old(make_temporal):
    app = make_temporal(keep_failed_jobs="4s")
    with app.worker():
        fail(app, uuid.uuid4().hex)
        failed_jobs(app, 1)
    failed_jobs(app, 0)


@pytest.mark.parametrize("later", ["another activity", "another tenant", "cancelled"])
def test_other_work_under_its_id_does_not_settle_it(app, id, later):
    with tenuto.bind_context(tenant="acme"):
        fail(app, id)
    job = (notify if later == "another activity" else bill).with_options(id=id)
    with tenuto.bind_context(tenant="beta" if later == "another tenant" else "acme"):
        handle = app.client.enqueue(job.with_options(start_delay=60 * (later == "cancelled")), id)
    if later == "cancelled":
        handle.cancel()
    wait_until(lambda: handle.describe().close_time)
    failed_jobs(app, 1)
    assert "Enqueued 1 job" in command(app, "retry", "--type", "bill", "--yes")
    app.client.get_workflow_handle(id).result()
    assert calls[id][0] == calls[id][-1]
    assert len(calls[id]) == 2 + (later == "another tenant")


def test_stale_debounced_arguments_never_follow_newer_ones(app, id):
    fail(app, id, Decimal(1), debounce=0.01)
    app.client.enqueue(bill.with_options(id=id, debounce=0.01), id, Decimal(2)).result()
    failed_jobs(app, 1)
    assert "A later job has done its work" in command(app, "retry", id)
    failed_jobs(app, 0)
    assert [amount for amount, *_ in calls[id]] == [1, 2]


@pytest.mark.parametrize("is_terminated", [False, True])
def test_a_retry_that_was_cut_off_between_its_parts_loses_none(app, id, monkeypatch, is_terminated):
    names = [f"{id}-{number}" for number in range(6)]
    large, broken[names[0]] = [os.urandom(300_000).hex() for _ in names], LookupError()
    job = bill.with_options(id=id)
    app.client.run(enqueue_many(app, job, [names, [Decimal(1)] * 6, large], {"concurrency": 1}))
    [failure] = failed_jobs(app, 1)
    app.client.get_workflow_handle(f"{id}/ending-{failure['run_id']}").result(timeout=60)
    del broken[names[0]]
    with monkeypatch.context() as patch:
        patch.setattr("tenuto._features.jobs.parts.Parts.send", None)
        command(app, "retry", id, status=1)
    if is_terminated:
        app.client.get_workflow_handle(id).terminate()
    command(app, "retry", id)
    assert app.client.get_workflow_handle(id).result(timeout=60) == names
    failed_jobs(app, 0)


def test_a_retry_of_many_leaves_a_refusal_alone(app, id):
    fail(app, id, error=tenuto.Refusal("The card was declined."))
    wait_until(lambda: "failed" in command(app, "list", "--type", "bill"))
    assert "Enqueued 0 jobs" in command(app, "retry", "--type", "bill", "--yes")
