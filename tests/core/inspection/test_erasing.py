"""`delete` leaves nothing of closed work, and touches nothing else."""

import asyncio
import os
from datetime import timedelta

import pytest
import sqlalchemy
from temporalio import workflow
from temporalio.client import WorkflowFailureError

import tenuto
import tenuto.sqlalchemy
from scripts.processes import wait_until
from scripts.proxy import Call
from tenuto._app.rpc_errors import unless_gone
from tests.helpers import answer, command, failed_jobs, forget

broken = []


@tenuto.activity(start_to_close_timeout=10, max_attempts=1, transactional=True)
def store(text: str, fails: bool = False) -> str:
    tenuto.publish("stored")
    if fails or (broken and broken.pop()):
        raise OSError
    return text


@workflow.defn
class Import:
    @workflow.run
    async def run(self, text: str, has_a_child: bool) -> None:
        await store.execute(text)
        if has_a_child:
            id = f"{workflow.info().workflow_id}-child"
            await workflow.execute_child_workflow(Import.run, args=[text, False], id=id)


@pytest.fixture
def app(make_temporal, tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/app.db")
    tenuto.sqlalchemy.metadata.create_all(engine)
    made = make_temporal(
        database=engine, payload_storage=tmp_path / "large", searchable_context="tenant"
    )
    made.engine, made.store = engine, tmp_path / "large"
    with made.worker():
        yield made
    engine.dispose()


def large():
    return os.urandom(200_000).hex()


def traces(app):
    """The runs, rows and files of the app."""
    queue = app._application.settings.task_queue
    with app.engine.connect() as connection:
        rows = [
            connection.exec_driver_sql(f"SELECT count(*) FROM tenuto_{table}").scalar()
            for table in ("result", "outbox")
        ]
    runs = app.client.count_workflows(f"TaskQueue STARTS_WITH '{queue}'").count
    return runs, *rows, sum(each.is_file() for each in app.store.rglob("*"))


def test_nothing_is_left_of_a_workflow(app, id):
    app.client.execute_workflow(Import.run, large(), True, id=id)
    with sqlalchemy.orm.Session(app.engine) as session:
        app.outbox(session).get_workflow_handle(id).signal("late", large(), dedupe_key="one")
        session.commit()
    wait_until(lambda: '"missed"' in command(app, "outbox", "status", "--json"))
    wait_until(lambda: traces(app)[0] == 4)  # Each of the two has a log of events.
    assert all(traces(app))
    assert "out of reach" in command(app, "delete", id)
    wait_until(lambda: traces(app) == (0, 0, 0, 0), lambda: str(traces(app)))
    handle = app.client.sdk.get_workflow_handle(id)  # It may outlast its entry in the list.
    wait_until(lambda: not app.client.run(unless_gone(handle.describe())))
    assert "Nothing has the id" in command(app, "delete", id, status=1)


def test_a_customer_is_erased_and_one_who_shares_an_id_is_not(app, id):
    text = large()
    with tenuto.bind_context(tenant="ada"):
        app.client.enqueue(store.with_options(id=id), large()).result()
        with pytest.raises(WorkflowFailureError):
            app.client.enqueue(store, large(), True).result()
        waiting = app.client.enqueue(store.with_options(start_delay=3600), "later")
    with tenuto.bind_context(tenant="bob"):
        bobs = app.client.enqueue(store.with_options(id=id), text)
        bobs.result()
    [job] = failed_jobs(app, 1)
    app.client.get_workflow_handle(f"{job['id']}/ending-{job['run_id']}").result()
    wait_until(lambda: len(answer(app, "list", "--context", "tenant=ada")) == 3)

    said = command(app, "delete", "--context", "tenant=ada", "--yes", status=1)
    assert f"{waiting.id!r} is open" in said
    assert "Deleted 2 runs" in said
    waiting.terminate()
    command(app, "delete", "--context", "tenant=ada", "--yes")
    wait_until(lambda: not app.client.count_workflows("TenutoContext = 'tenant=ada'").count)
    failed_jobs(app, 0)
    assert bobs.result() == text
    command(app, "delete", id)
    wait_until(lambda: traces(app) == (0, 0, 0, 0), lambda: str(traces(app)))


def test_what_a_schedule_hands_to_its_next_run_is_not_erased(app, id):
    schedule = app.client.set_schedule(id, store, large(), every=timedelta(days=900))
    app.client.run(app.client.sdk.get_schedule_handle(id).trigger())
    wait_until(lambda: "completed" in command(app, "list", "--type", "store"))
    said = command(app, "delete", "--type", "store", "--yes", status=1)
    assert f"Delete the schedule {id!r} first" in said
    schedule.delete()
    wait_until(
        lambda: not app.client.run(unless_gone(app.client.sdk.get_schedule_handle(id).describe()))
    )
    command(app, "delete", "--type", "store", "--yes")
    wait_until(lambda: traces(app) == (0, 0, 0, 0), lambda: str(traces(app)))


def test_a_retried_workflow_keeps_what_it_shares_with_its_failed_run(app, id):
    broken.append(True)
    with pytest.raises(WorkflowFailureError):
        app.client.execute_workflow(Import.run, large(), False, id=id)
    command(app, "retry", id)
    app.client.get_workflow_handle(id).result()
    wait_until(lambda: len(answer(app, "list", "--type", "Import")) == 2)
    command(app, "delete", "--query", "ExecutionStatus = 'Failed'", "--yes")
    assert answer(app, "describe", id)["unreadable"] is None


def test_a_run_that_goes_while_it_is_read_counts_as_erased(app, make_temporal, proxy, id):
    async def delete_it_first(call):
        if call.name == "GetWorkflowExecutionHistory":
            proxy.handle = Call.forward
            await asyncio.to_thread(forget, app, id)
        return await call.forward()

    app.client.enqueue(store.with_options(id=id), "text").result()
    proxy.handle = delete_it_first
    assert "out of reach" in command(make_temporal(address=proxy.address), "delete", id)
    assert proxy.handle is Call.forward
