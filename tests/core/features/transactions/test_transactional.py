import uuid
from decimal import Decimal
from types import SimpleNamespace

import pytest
from asgiref.sync import sync_to_async
from django.db import connections
from sqlalchemy import text
from temporalio import activity, worker
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError

import tenuto
from scripts.processes import wait_until
from tenuto._database.stores import dialect_for
from tenuto._features.jobs.kept import may_be_retried
from tenuto._features.transactions import pruning
from tenuto._features.transactions.table import ResultTable
from tenuto.sqlalchemy import current_session
from tests.site.flows import Inbox
from tests.site.stores import KINDS, alias_of

SOURCE = """
    from datetime import timedelta
    from decimal import Decimal
    import tenuto
    from temporalio import workflow
    from temporalio.common import RetryPolicy
    import {test} as test

    @tenuto.activity(start_to_close_timeout=20, transactional=True, using={using!r},
                     retry_policy=RetryPolicy(timedelta(milliseconds=10), maximum_attempts=4))
    {kind} post(how: str) -> Decimal:
        return {call}(how)

    @workflow.defn
    class Post:
        @workflow.run
        async def run(self, how: str) -> Decimal:
            result = await post.execute(how)
            await workflow.wait_condition(lambda: how != "stay open")
            return result
"""
INSERT = "INSERT INTO ledger VALUES ('entry')"
RUNNING_ATTEMPT = "INSERT INTO tenuto_result VALUES ('key', 1, 'default', '', '', 'run', NULL, 0)"
state = {}


def body(how):
    store, attempt = state["store"], activity.info().attempt
    state["runs"].append(attempt)
    if store.orm == "django":
        connections[store.using].cursor().execute(INSERT)
    else:
        (store.db.session if store.orm == "flask" else current_session()).execute(text(INSERT))
    store.temporal.outbox().start_workflow(
        Inbox.run, [], id=f"{activity.info().workflow_id}-{attempt}"
    )
    if how == "own session":
        with store.sessions() as session:
            session.execute(text("SELECT 1"))
            session.execute(text("INSERT INTO ledger VALUES ('outside')"))
            session.commit()
    if how in ("commit", "rollback"):
        getattr(current_session(), how)()
    return finish(how)


async def async_body(how):
    store, attempt = state["store"], activity.info().attempt
    if store.orm == "django":
        return await sync_to_async(body)(how)
    state["runs"].append(attempt)
    await current_session().execute(text(INSERT))
    await store.temporal.aoutbox().start_workflow(
        Inbox.run, [], id=f"{activity.info().workflow_id}-{attempt}"
    )
    return finish(how)


def finish(how):
    if activity.info().attempt == 1 and how == "fail first":
        raise ConnectionError
    return Decimal("1.50")


class Faults(worker.Interceptor):
    """Loses the first reply after the commit, as a worker that dies there does."""

    def intercept_activity(self, next):
        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, input):
                result = await self.next.execute_activity(input)
                if activity.info().attempt == 1 and input.args[0] == "lose reply":
                    raise ConnectionError
                return result

        return Inbound(next)


@pytest.fixture
def create(make_store, package):
    def create(kind, is_async=None, **settings):
        is_async = kind.startswith("async") if is_async is None else is_async
        source = SOURCE.format(
            test=__name__,
            using=alias_of(kind),
            kind="async def" if is_async else "def",
            call="await test.async_body" if is_async else "test.body",
        )
        modules = [package({"post.py": source}), "tests.site.flows"]
        store = make_store(kind, modules=modules, interceptors=[Faults()], **settings)
        state.update({"store": store, "runs": []})
        return store

    return create


def post(store, how, id):
    with store.temporal.worker():
        return store.temporal.client.execute_workflow("Post", how, id=id, timeout=40)


@pytest.mark.parametrize(
    ("kind", "is_async"), [*((kind, None) for kind in KINDS), ("django-postgres", True)]
)
@pytest.mark.parametrize(("how", "runs"), [("lose reply", [1]), ("fail first", [1, 2])])
def test_the_writes_and_the_outbox_happen_once(create, id, kind, is_async, how, runs):
    store = create(kind, is_async)
    assert post(store, how, id) == Decimal("1.50")
    assert (state["runs"], store.sql("SELECT * FROM ledger")) == (runs, [("entry",)])
    wait_until(lambda: not store.table.counts().waiting)
    assert store.temporal.client.get_workflow_handle(f"{id}-{runs[-1]}").describe()
    with pytest.raises(tenuto.WorkflowNotFoundError):
        store.temporal.client.get_workflow_handle(f"{id}-{3 - runs[-1]}").describe()


@pytest.mark.parametrize(
    ("how", "message"),
    [("commit", "Use session.flush"), ("rollback", "rolled back its transaction")],
)
def test_the_body_cant_end_the_transaction(create, id, how, message):
    store = create("flask-sqlite")
    with pytest.raises(WorkflowFailureError) as caught:
        post(store, how, id)
    assert message in caught.value.cause.cause.message
    assert store.sql("SELECT * FROM ledger") == []


def test_a_stored_result_is_format_1_and_encrypted_when_payloads_are(create, id):
    store = create("sync-sqlite")
    post(store, "", id)
    [row] = store.sql("SELECT format, payload FROM tenuto_result WHERE activity_id = '1'")
    assert (row[0], Payload.FromString(row[1]).data) == (1, b'"1.50"')
    store = create("sync-sqlite", encryption_keys={"one": "A" * 43 + "="})
    assert post(store, "lose reply", f"{id}-again") == Decimal("1.50")
    [(stored,)] = store.sql("SELECT payload FROM tenuto_result WHERE activity_id = '1'")
    assert b"1.50" not in stored


@pytest.mark.parametrize(
    "kind", ["sync-postgres", "sync-mysql-repeatable", "sync-mariadb-repeatable"]
)
def test_a_result_is_pruned_only_after_its_run_has_closed(create, id, monkeypatch, kind):
    store = create(kind)
    results = ResultTable(store.execute, dialect_for(store.app.databases.store(None)))

    def kept():
        pruning.prune_page(store.app.connection, results, "", may_be_retried)
        return {run.workflow_id for run in results.runs_before("default", 2**40, after="")}

    with store.temporal.worker():
        store.temporal.client.start_workflow("Post", "stay open", id=f"{id}-open")
        store.temporal.client.execute_workflow("Post", "", id=id)
        wait_until(lambda: len(kept()) == 2)
    monkeypatch.setattr(pruning, "KEPT_AFTER_CLOSE_SECONDS", 0)
    with store.sessions() as running:
        running.execute(text(RUNNING_ATTEMPT))
        assert kept() == {f"{id}-open"}


def test_a_mismatch_is_found_at_start_up(create):
    with pytest.raises(
        tenuto.ConfigurationError, match="post is transactional. .* so make it a `def`"
    ):
        create("sync-sqlite", True).temporal.worker().__enter__()
    with pytest.raises(tenuto.TenutoError, match="only in a transactional"):
        current_session()


@pytest.mark.parametrize("kind", ["sync-postgres", "sync-sqlite"])
def test_an_engine_in_autocommit_is_refused(create, id, kind):
    store = create(kind)
    store.sessions.kw["bind"].update_execution_options(isolation_level="AUTOCOMMIT")
    with pytest.raises(WorkflowFailureError, match="in AUTOCOMMIT"):
        post(store, "", id)
    assert state["runs"] == []


def test_a_second_session_may_not_write(create, id):
    store = create("sync-postgres")
    with pytest.raises(WorkflowFailureError, match=r"Write through current_session\(\)"):
        post(store, "own session", id)
    assert store.ledger() == []


def test_a_failed_jobs_result_is_kept_for_its_retry(create, id, monkeypatch):
    store = create("sync-postgres")
    job, client = store.app.registry.declared["post"].declaration, store.temporal.client
    results = ResultTable(store.execute, dialect_for(store.app.databases.store(None)))
    monkeypatch.setattr(pruning, "KEPT_AFTER_CLOSE_SECONDS", 0)
    stopped = client.enqueue(job.with_options(id=id), "")
    stopped.terminate()
    info = SimpleNamespace(namespace="default", workflow_id=id, workflow_run_id=stopped.run_id)
    results.take(str(uuid.uuid4()), info, "1")
    pruning.prune_page(store.app.connection, results, "", may_be_retried)
    assert id in {run.workflow_id for run in results.runs_before("default", 2**40, after="")}
