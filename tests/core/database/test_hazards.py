"""Set-ups in which the outbox and the app's own writes would not go together."""

import asyncio
import gc
from contextlib import suppress

import pytest
from django.db import connections, transaction
from django.test import override_settings
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import Column, Integer, MetaData, Table, create_engine, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session
from temporalio.client import WorkflowFailureError

import tenuto
import tenuto_flask
from scripts.processes import wait_until
from scripts.servers import PostgresServer
from tenuto._database import hazards
from tenuto.sqlalchemy import add_tables, current_session, metadata
from tests.core.features.outbox.outboxes import exists, rows
from tests.site.flows import Inbox
from tests.site.store.models import Order

POST = """
    @tenuto.activity(start_to_close_timeout=20, transactional=True, other_databases={})
    def audited(entry: str) -> str:
        return ledgers.post(entry)

    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self, entry: str) -> str:
            chosen = audited if entry == "audited" else post
            return await chosen.with_options(retry_policy=ONCE).execute(entry)
"""


@pytest.fixture
def second_engine(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/second.db")
    yield engine
    engine.dispose()


@pytest.fixture
def elsewhere(second_engine):
    table = Table("elsewhere", MetaData(), Column("number", Integer))
    table.create(second_engine)
    return table


class OrdersElsewhere:
    def db_for_write(self, model, **_):
        return "lite" if model is Order else None

    db_for_read = db_for_write


def post(store, id, entry):
    with store.temporal.worker():
        store.temporal.client.execute_workflow("Flow", entry, id=f"{id}-{entry}")


@override_settings(DATABASE_ROUTERS=[OrdersElsewhere()])
def test_an_attempt_whose_model_is_routed_to_another_database(with_ledger, id):
    def hook(what):
        Order.objects.count() if what == "read" else Order.objects.create(reference=id)

    store = with_ledger("django-postgres", POST.format(["lite"]), hook)
    post(store, id, "read")
    with pytest.raises(WorkflowFailureError, match=r"writes to the database 'lite'.*other_data"):
        post(store, id, "write")
    post(store, id, "audited")
    assert (store.ledger(), Order.objects.filter(reference=id).count()) == (["audited", "read"], 1)


def test_check_knows_the_other_databases(with_ledger):
    store = with_ledger("django-postgres", POST.format(["audit"]))
    with pytest.raises(tenuto.ConfigurationError, match="no alias 'audit'"):
        store.temporal.worker().__enter__()


@pytest.mark.parametrize("how", ["bind", "engine"])
def test_an_attempt_that_writes_through_another_engine(
    with_ledger, second_engine, elsewhere, id, how
):
    def hook(what):
        statement = elsewhere.select() if what == "read" else elsewhere.insert().values(number=1)
        if how == "bind":
            current_session().execute(statement, bind_arguments={"bind": second_engine})
        else:
            with second_engine.begin() as connection:
                connection.execute(statement)

    store = with_ledger("sync-postgres", POST.format('"second"'), hook)
    post(store, id, "read")
    with pytest.raises(WorkflowFailureError, match=r"second\.db' outside of its transaction"):
        post(store, id, "write")
    post(store, id, "audited")
    with second_engine.connect() as connection:
        assert connection.execute(elsewhere.select()).all() == [(1,)]


@pytest.mark.parametrize(
    ("sql", "is_write"),
    [
        ("  /* view */ update a set b = 1", True),
        ("WITH old AS (SELECT 1) DELETE FROM a", True),
        ("WITH old AS (SELECT 1) SELECT * FROM a FOR UPDATE NOWAIT", False),
        ("SELECT 'DELETE FROM a'", False),
        ("-- name: add\nINSERT INTO a VALUES (1)", True),
        ("WITH r AS (SELECT 1 WHERE b = 'needs update soon') SELECT * FROM r", False),
        ('WITH r AS (SELECT "update" FROM a) SELECT * FROM r FOR NO KEY UPDATE NOWAIT', False),
    ],
)
def test_what_counts_as_a_write(sql, is_write):
    assert hazards.is_write(sql) is is_write


def test_an_outbox_joins_the_one_open_transaction(make_store, no_quick_send, id):
    store = make_store("django-postgres")
    with suppress(LookupError), transaction.atomic("lite"):
        store.temporal.outbox().start_workflow(Inbox.run, [], id=id)
        with pytest.raises(tenuto.TenutoError, match='outbox\\(using="lite"\\)'):
            store.temporal.outbox(using="default").start_workflow(Inbox.run, [], id=id)
        raise LookupError
    assert rows(store) == []


def test_an_outbox_in_a_session_whose_rows_are_on_another_bind(
    make_store, no_quick_send, second_engine, elsewhere, id
):
    store = make_store("sync-postgres")

    def commit(statement):
        with store.sessions(binds={elsewhere: second_engine}) as session, session.begin():
            store.temporal.outbox(session).start_workflow(Inbox.run, [], id=id)
            session.execute(statement)

    commit(elsewhere.select())
    with pytest.raises(tenuto.TenutoError, match=r"second\.db.*can't commit together"):
        commit(elsewhere.insert().values(number=1))
    with second_engine.connect() as connection:
        assert (len(rows(store)), connection.execute(elsewhere.select()).all()) == (1, [])


def test_a_session_on_another_host_whose_database_has_the_same_name(make_store, id):
    store = make_store("sync-postgres")
    name = store.url.rpartition("/")[2]
    with PostgresServer() as other:
        other.query(f"CREATE DATABASE {name}")
        engine = create_engine(other.url(name, "postgresql+psycopg"))
        metadata.create_all(engine)
        with (
            Session(engine) as session,
            pytest.raises(tenuto.ConfigurationError, match="on another database"),
        ):
            store.temporal.outbox(session).start_workflow(Inbox.run, [], id=id)
        engine.dispose()


@pytest.mark.parametrize(
    "store",
    ["sync-postgres", "async-postgres", "sync-mysql-committed", "sync-sqlite"],
    indirect=True,
)
def test_a_session_that_reaches_the_same_database_by_another_address(store, id, caplog):
    engine = create_engine(store.url.replace("127.0.0.1", "localhost").replace("/app.", "/./app."))
    with Session(engine) as session, session.begin():
        store.temporal.outbox(session).start_workflow(Inbox.run, [], id=id)
    engine.dispose()
    wait_until(lambda: exists(store, id))
    assert caplog.messages == []


@pytest.mark.parametrize(
    "store", ["sync-postgres", "async-postgres", "flask-sqlite"], indirect=True
)
def test_a_call_after_the_commit_raises_when_its_session_closes(store, id):
    with store.transaction() as outbox:
        store.session.commit()
        outbox.start_workflow(Inbox.run, [], id=id)
        with pytest.raises(tenuto.TenutoError, match=f"start of {id!r} will never be sent"):
            store.session.close()
    assert rows(store) == []


@pytest.mark.parametrize("store", ["async-postgres"], indirect=True)
def test_an_exception_that_closes_an_async_session_is_not_replaced(store, id):
    async def view():
        async with store.sessions() as session:
            await store.temporal.aoutbox(session).start_workflow(Inbox.run, [], id=id)
            raise LookupError

    with pytest.raises(LookupError):
        asyncio.run(view())


def test_a_flask_view_that_fails_has_given_up_its_calls(server, tmp_path, id):
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = f"sqlite:///{tmp_path}/app.db"
    db, temporal = SQLAlchemy(app), tenuto_flask.Temporal(app, address=server.address)

    @app.get("/<int:status>")
    def view(status):
        temporal.outbox().get_workflow_handle(id).cancel()
        return ("", status) if status else 1 / 0

    with app.app_context():
        engine = db.engine
    metadata.create_all(engine)
    assert [app.test_client().get(url).status_code for url in ("/0", "/400")] == [500, 400]
    with pytest.raises(tenuto.TenutoError, match="never be sent"):
        app.test_client().get("/200")
    engine.dispose()


@pytest.mark.parametrize("store", ["sync-postgres"], indirect=True)
def test_a_session_that_is_dropped_is_logged(store, id, caplog):
    store.temporal.outbox(store.sessions()).get_workflow_handle(id).cancel()
    gc.collect()
    assert caplog.messages[0].startswith(f"{__file__}, line ")


@pytest.mark.parametrize("store", ["sync-postgres", "async-postgres"], indirect=True)
def test_a_deliberate_rollback_is_quiet(store, no_quick_send, id, caplog):
    with store.transaction() as outbox:
        outbox.start_workflow(Inbox.run, [], id=id)
        store.session.rollback()
        with store.savepoint_rolled_back():
            outbox.start_workflow(Inbox.run, [], id=id)
        store.session.close()
    gc.collect()
    assert caplog.messages == []


@pytest.mark.parametrize("store", ["sync-postgres"], indirect=True)
def test_an_exception_and_a_connection_of_the_apps_own_are_quiet(store, no_quick_send, id, caplog):
    with suppress(LookupError), store.sessions() as session:
        store.temporal.outbox(session).start_workflow(Inbox.run, [], id=id)
        raise LookupError
    with store.sessions.kw["bind"].begin() as connection, Session(connection) as session:
        connection.execute(text("SELECT 1"))
        store.temporal.outbox(session).start_workflow(Inbox.run, [], id=id)
    assert (caplog.messages, rows(store)) == ([], [("start", "waiting")])


def test_with_djangos_autocommit_off_an_attempt_still_commits(with_ledger, id, monkeypatch):
    store = with_ledger("django-postgres", POST.format(()))
    monkeypatch.setitem(connections.settings["default"], "AUTOCOMMIT", False)
    post(store, id, "entry")
    assert store.ledger() == ["entry"]


def test_an_outbox_call_in_autocommit_is_refused(make_store, no_quick_send, id):
    store = make_store("sync-postgres")
    engine = store.sessions.kw["bind"].execution_options(isolation_level="AUTOCOMMIT")
    with Session(engine) as session, pytest.raises(tenuto.TenutoError, match="AUTOCOMMIT"):
        store.temporal.outbox(session).start_workflow(Inbox.run, [], id=id)
    assert rows(store) == []


def test_the_tables_stay_in_the_default_schema():
    own = MetaData(schema="shop")
    add_tables(own)
    assert sorted(own.tables) == ["tenuto_outbox", "tenuto_result"]


def test_a_rollback_on_a_lost_connection_raises_the_drivers_own_error(
    make_temporal, second_engine, id
):
    metadata.create_all(second_engine)
    temporal = make_temporal(database=second_engine)
    with Session(second_engine) as session:
        temporal.outbox(session).start_workflow("Idle", id=id, task_queue=id)
        session.connection().connection.dbapi_connection.close()
        with pytest.raises(DBAPIError, match="closed database"):
            session.rollback()
