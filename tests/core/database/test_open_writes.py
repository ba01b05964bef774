"""A call that is made while the app's transaction has uncommitted writes."""

import asyncio
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest
from django.db import connection, transaction
from fastapi import BackgroundTasks, Depends, FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import Column, Integer, create_engine, text
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Session

import tenuto
import tenuto_fastapi
from tenuto import ext
from tests.core.features.outbox.outboxes import rows
from tests.site.store.models import Order

KINDS = ["django-postgres", "sync-sqlite", "sync-postgres", "async-postgres", "flask-sqlite"]
WRITE, READ = "INSERT INTO ledger VALUES ('row')", "SELECT 1"


class Base(DeclarativeBase):
    pass


class Row(Base):
    __tablename__ = "row"
    id = Column(Integer, primary_key=True)
    number = Column(Integer)


@tenuto.activity(start_to_close_timeout=5)
def job(number: int = 0) -> None: ...


class App:
    """Runs a statement and then some calls in a transaction of its store."""

    def __init__(self, store):
        self.store, self.temporal = store, store.temporal
        self.job = sys.modules[store.app.registry.declared["post"].function.__module__].post

    def run(self, sql, call, *, commits):
        """`call` is given a client. The async one's coroutine is awaited."""
        if self.store.orm == "async":
            return asyncio.run(self._run_async(sql, call, commits))
        with suppress(LookupError), self._transaction() as execute:
            execute(sql)
            result = call(self.temporal.client)
            if not commits:
                raise LookupError
        return result

    async def _run_async(self, sql, call, commits):
        async with self.store.sessions() as session:
            await session.execute(text(sql))
            result = await call(self.temporal.aclient)
            await (session.commit() if commits else session.rollback())
        return result

    @contextmanager
    def _transaction(self):
        with self.store.transaction():
            if self.store.orm == "django":
                yield lambda sql: connection.cursor().execute(sql)
            else:
                yield lambda sql: self.store.session.execute(text(sql))

    def has_sent(self, id):
        with suppress(tenuto.WorkflowNotFoundError):
            return bool(self.temporal.client.get_workflow_handle(id).describe())
        return False


@pytest.fixture(params=KINDS)
def app(request, with_ledger, no_quick_send):
    return App(with_ledger(request.param, ""))


@pytest.mark.parametrize("commits", [True, False], ids=["commit", "rollback"])
@pytest.mark.parametrize("how", ["enqueue", "enqueue_many", "client"])
def test_after_a_write_a_job_goes_with_the_commit(app, id, how, commits):
    own = app.job.with_options(id=id)

    def call(client):
        if how == "client":
            return client.enqueue(own, "job")
        return getattr(own, "a" * (app.store.orm == "async") + how)(
            ["job"] if how == "enqueue_many" else "job"
        )

    app.run(WRITE, call, commits=commits)
    assert (app.has_sent(id), rows(app.store)) == (False, [("start", "waiting")] * commits)


def test_after_reads_alone_a_client_sends_it_at_once(app, id):
    app.run(READ, lambda client: client.enqueue(app.job.with_options(id=id), "job"), commits=False)
    assert app.has_sent(id)


@pytest.fixture
def sessions(make_store, no_quick_send):
    store = make_store("sync-sqlite", modules=__name__)
    Base.metadata.create_all(store.sessions.kw["bind"])
    with store.sessions.begin() as session:
        session.add(Row(id=1, number=1))
    return store


def is_in_the_outbox(handle):
    return handle.run_id is None


@pytest.mark.parametrize(
    ("change", "joins"),
    [
        (lambda session: session.add(Row(id=2)), True),
        (lambda session: session.delete(session.get(Row, 1)), True),
        (lambda session: setattr(session.get(Row, 1), "number", 2), True),
        (lambda session: setattr(session.get(Row, 1), "number", 1), False),
        (lambda session: (session.add(Row(id=2)), session.commit()), False),
        (lambda session: (session.add(Row(id=2)), session.flush(), session.rollback()), False),
    ],
    ids=["new", "deleted", "dirty", "unchanged", "committed", "rolled back"],
)
def test_what_counts_as_a_sessions_write(sessions, change, joins):
    with sessions.sessions() as session:
        kept = session.get(Row, 1)
        change(session)
        assert is_in_the_outbox(sessions.temporal.client.enqueue(job, kept.id)) is joins
        session.rollback()


@pytest.mark.parametrize("kind", ["django-postgres", "sync-postgres"])
def test_a_write_whose_savepoint_was_rolled_back_does_not_count(with_ledger, kind, id):
    app = App(with_ledger(kind, ""))
    with app._transaction() as execute:
        with app.store.savepoint_rolled_back():
            execute(WRITE)
        assert not is_in_the_outbox(app.temporal.client.enqueue(app.job, "job"))


def test_a_connection_with_no_session(sessions):
    with sessions.sessions.kw["bind"].connect() as own:
        for end in (own.rollback, own.commit):
            own.execute(text(WRITE))
            assert is_in_the_outbox(sessions.temporal.client.enqueue(job))
            end()
        assert not is_in_the_outbox(sessions.temporal.client.enqueue(job))
    assert rows(sessions) == [("start", "waiting")]


def test_a_coroutine_that_uses_a_blocking_session(sessions):
    async def view():
        with sessions.sessions() as session:
            session.add(Row(id=2))
            await sessions.temporal.aclient.enqueue(job)
            session.commit()

    asyncio.run(view())
    assert rows(sessions) == [("start", "waiting")]


def test_a_session_that_a_fastapi_dependency_has_used(sessions, server):
    api = FastAPI()
    temporal = tenuto_fastapi.Temporal(
        api, address=server.address, modules=__name__, database=sessions.sessions
    )

    def loaded():
        with sessions.sessions() as session:
            yield session.get(Row, 1)
            session.rollback()

    @api.post("/")
    def view(row: Row = Depends(loaded)):
        row.number = 2
        return is_in_the_outbox(temporal.client.enqueue(job))

    assert TestClient(api).post("/").json() is True


def test_django_with_autocommit_off(make_store, no_quick_send, id):
    store = make_store("django-postgres", modules=__name__)
    with ExitStack() as stack:
        transaction.set_autocommit(False)
        stack.callback(transaction.set_autocommit, True)
        stack.callback(transaction.rollback)
        for end in (transaction.rollback, transaction.commit):
            Order.objects.create(reference=id)
            assert is_in_the_outbox(store.temporal.client.enqueue(job.with_options(id=id)))
            end()
            assert not is_in_the_outbox(store.temporal.client.enqueue(job))
    assert rows(store) == [("start", "waiting")]


def test_a_tests_own_transaction_is_left_alone(sessions):
    with sessions.sessions.kw["bind"].connect() as own, own.begin() as outer:
        with Session(own, join_transaction_mode="create_savepoint") as session:
            session.add(Row(id=2))
            session.commit()
            assert not is_in_the_outbox(sessions.temporal.client.enqueue(job))
        outer.rollback()


def test_with_no_database_setting_it_is_refused(make_temporal):
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add(Row(id=1))
        with pytest.raises(tenuto.TenutoError, match="database setting"):
            make_temporal().client.enqueue(job)
    engine.dispose()


def test_sqlalchemy_may_be_imported_after_the_app_is_made(project):
    script = """
        import tenuto
        temporal = tenuto.Temporal()
        import sqlalchemy
        with sqlalchemy.create_engine("sqlite://").begin() as connection:
            connection.exec_driver_sql("CREATE TABLE a (b)")
            connection.exec_driver_sql("INSERT INTO a VALUES (1)")
            temporal.client.get_workflow_handle("a").cancel()
    """
    assert "send_now()" in project.write({"late.py": script}).run("python", "late.py", status=1)


DIRECT_CALLS = {
    "start": lambda client, id: client.start_workflow("Any", id=id, task_queue=id),
    "activity": lambda client, id: client.start_activity("any", id=id, task_queue=id),
    "signal": lambda client, id: client.get_workflow_handle(id).signal("any"),
    "update": lambda client, id: client.get_workflow_handle(id).execute_update("any"),
    "cancel": lambda client, id: client.get_workflow_handle(id).cancel(),
    "terminate": lambda client, id: client.get_workflow_handle(id).terminate(),
    "schedule": lambda client, id: client.set_schedule(id, "Any", every=60, task_queue=id),
    "pause": lambda client, id: client.get_schedule_handle(id).pause(),
}


def test_any_other_direct_call_is_refused(app, id):
    for call in (*DIRECT_CALLS.values(), lambda c, _: c.for_namespace("b").enqueue(app.job, "a")):
        with pytest.raises(tenuto.TenutoError, match=r"outbox\(\).*send_now\(\)"):
            app.run(WRITE, lambda client, call=call: call(client, id), commits=False)
    assert not app.has_sent(id)


def test_but_not_after_reads_alone_or_inside_send_now(app, id):
    start = DIRECT_CALLS["start"]
    app.run(READ, lambda client: start(client, id), commits=False)
    with tenuto.send_now():
        app.run(WRITE, lambda client: start(client, f"{id}-2"), commits=False)
        own = app.job.with_options(id=f"{id}-3")
        enqueue = own.aenqueue if app.store.orm == "async" else own.enqueue
        app.run(WRITE, lambda _: enqueue("job"), commits=False)
    assert [app.has_sent(id + end) for end in ("", "-2", "-3")] == [True] * 3


def test_djangos_async_client_inside_atomic(make_store, id):
    store = make_store("django-postgres")
    with transaction.atomic():
        Order.objects.create(reference=id)
        with pytest.raises(tenuto.TenutoError, match="send_now"):
            asyncio.run(DIRECT_CALLS["start"](store.temporal.aclient, id))


def respond(app, key, entry, *, commits=True, **options):
    replies = ext.Replies(app.temporal)
    start = replies.astart if app.store.orm == "async" else replies.start
    return app.run(
        WRITE, lambda _: start(key, app.job, [entry], str, **options), commits=commits
    ).status


def test_start_response_goes_with_the_commit_and_answers_202(app, id):
    assert respond(app, None, "a", id=id, commits=False) == 202
    assert (app.has_sent(id), rows(app.store)) == (False, [])
    assert respond(app, None, "a", id=id) == 202
    assert rows(app.store) == [("start", "waiting")]


def test_a_key_holds_while_its_start_is_still_in_the_outbox(app, id):
    assert [respond(app, id, entry, user=1) for entry in "aab"] == [202, 202, 422]
    assert rows(app.store) == [("start", "waiting")]


def test_and_when_its_start_was_direct(app, id):
    with tenuto.send_now():
        respond(app, id, "a", user=1, wait=0)
    assert [respond(app, id, entry, user=1, wait=0) for entry in "ab"] == [202, 422]
    assert rows(app.store) == []


@pytest.fixture
def route(make_store, no_quick_send, server):
    """Serves one request with an async session, which commits after the response."""
    store = make_store("async-postgres", modules=__name__)

    async def session():
        async with store.sessions() as own:
            await own.run_sync(lambda sync: Base.metadata.create_all(sync.connection()))
            yield own
            await own.commit()

    def serve(body):
        api = FastAPI()
        settings = {"address": server.address, "modules": __name__, "database": store.sessions}
        temporal = tenuto_fastapi.Temporal(api, **settings)

        @api.post("/")
        async def view(later: BackgroundTasks, own=Depends(session)):
            await body(temporal, own, later)

        TestClient(api).post("/")
        return len(rows(store))

    return serve


def test_a_blocking_call_joins_an_async_session_from_a_thread(route):
    async def view(temporal, session, later):
        session.add(Row(id=1))
        await asyncio.to_thread(temporal.client.enqueue, job)

    assert route(view) == 1


def test_a_write_of_a_child_task_counts_once_that_has_ended(route):
    async def view(temporal, session, later):
        fresh = AsyncSession(session.bind)
        await asyncio.gather(fresh.execute(text(WRITE)))
        assert is_in_the_outbox(await temporal.aclient.enqueue(job))
        await fresh.rollback()

    assert route(view) == 0


def test_tasks_that_have_sessions_of_their_own_are_kept_apart(route):
    async def view(temporal, session, later):
        has_written, is_done = asyncio.Event(), asyncio.Event()

        async def write():
            async with AsyncSession(session.bind) as own:
                await own.execute(text(WRITE))
                has_written.set()
                await is_done.wait()

        writing = asyncio.create_task(write())
        await has_written.wait()
        handle = await temporal.aclient.enqueue(job)
        is_done.set()
        await writing
        assert not is_in_the_outbox(handle)

    assert route(view) == 0


def test_calls_side_by_side_take_turns_on_the_session(route):
    async def view(temporal, session, later):
        await session.commit()
        session.add(Row(id=1))
        await asyncio.gather(*(temporal.aclient.enqueue(job) for _ in range(3)))

    assert route(view) == 3


def test_a_statement_that_changed_no_row_is_no_write(app, id):
    own = app.job.with_options(id=id)
    app.run("DELETE FROM ledger", lambda client: client.enqueue(own, "job"), commits=False)
    assert app.has_sent(id)


def test_a_lost_enqueue_names_its_line(sessions):
    with pytest.raises(tenuto.TenutoError, match=__file__), sessions.sessions() as session:
        session.add(Row(id=2)), sessions.temporal.client.enqueue(job)
