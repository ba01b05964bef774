"""No state of a connection outlives its attempt."""

import pytest
import sqlmodel
from django.db import connection
from sqlalchemy import create_engine, text

import tenuto
from tenuto._database.session_state import changes_the_connection
from tenuto.sqlalchemy import current_session

LOOK = "SELECT current_setting('search_path'), pg_backend_pid()"
FLOW = """
    from django.db import connection

    @tenuto.activity(start_to_close_timeout=20)
    async def on_a_thread() -> int:
        def query():
            with connection.cursor() as cursor:
                cursor.execute("SELECT 1")
            return activity.info().attempt

        return await asyncio.to_thread(query)
"""


@pytest.mark.parametrize("kind", ["django-postgres", "sync-postgres"])
def test_what_an_attempt_sets_is_gone_for_the_next(with_ledger, id, kind):
    def hook(statement):
        if store.orm == "django":
            with connection.cursor() as cursor:
                cursor.execute(statement)
                return cursor.execute(LOOK).fetchone()
        with store.sessions() as session, session.begin():
            session.execute(text(statement))
            return tuple(session.execute(text(LOOK)).one())

    store = with_ledger(kind, "", hook, concurrency=1)
    with store.temporal.worker():
        # The relay shares the pool, so the attempts may take turns on several connections.
        statements = ["SELECT 1", "SET search_path = acme", *["SELECT 1"] * 6]
        first, changed, *later = (
            store.temporal.client.execute_activity("hook", statement, id=f"{id}-{number}")
            for number, statement in enumerate(statements)
        )
    assert changed[0] == "acme"
    assert {path for path, _ in (first, *later)} == {'"$user", public'}
    assert len({backend for _, backend in later}) < len(later), "any other connection is kept"


def test_the_orm_through_to_thread_after_the_database_has_restarted(with_ledger, database, id):
    store = with_ledger("django-sqlite", FLOW)
    with store.temporal.worker():
        for number in range(3):
            assert store.temporal.client.execute_activity("on_a_thread", id=f"{id}-{number}") == 1
            ours = "datname = 'store' AND query = 'SELECT 1'"
            database.query(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}")


@pytest.mark.parametrize(
    ("sql", "lasts"),
    [
        ("set role shop", True),
        ("SELECT 1; USE other", True),
        ("SELECT set_config('app.tenant', %s, false)", True),
        ("SELECT pg_advisory_lock(1)", True),
        ("CREATE TEMPORARY TABLE t (n int)", True),
        ("SET LOCAL role shop", False),
        ("SELECT set_config('app.tenant', %s, true), pg_advisory_xact_lock(1)", False),
        ("UPDATE orders\nSET paid = true", False),
    ],
)
def test_which_statements_last(sql, lasts):
    assert changes_the_connection(sql) is lasts


@tenuto.activity(start_to_close_timeout=5, transactional=True)
def with_sqlmodel() -> int:
    return current_session().exec(sqlmodel.select(7)).one()


def test_a_sqlmodel_app_gets_its_own_session_class(make_temporal, tmp_path, id):
    engine = create_engine(f"sqlite:///{tmp_path}/app.db")
    tenuto.sqlalchemy.metadata.create_all(engine)
    app = make_temporal(database=engine)
    with app.worker():
        assert app.client.execute_activity(with_sqlmodel, id=id) == 7
    engine.dispose()
