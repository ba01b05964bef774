"""Each release and this code, side by side on one database and one queue."""

import sqlite3
from contextlib import closing

import pytest

from scripts.processes import wait_until

APP = """
    import os, pathlib, sys, time, sqlalchemy, tenuto, tenuto.sqlalchemy
    from sqlalchemy.orm import Session
    from temporalio import workflow

    engine = sqlalchemy.create_engine("sqlite:///app.db", connect_args={"timeout": 30})
    temporal = tenuto.Temporal(modules="main", database=engine)

    @tenuto.activity(start_to_close_timeout=10, transactional=True)
    def post(entry: str) -> str:
        insert = sqlalchemy.text("INSERT INTO ledger VALUES (:entry)")
        tenuto.sqlalchemy.current_session().execute(insert, {"entry": entry})
        return entry

    @tenuto.activity(start_to_close_timeout=10)
    def die_if_told() -> None:
        if os.environ.get("DIE"):
            os._exit(9)

    @workflow.defn
    class Account:
        def __init__(self):
            self.entries = []

        @workflow.run
        async def run(self, count: int) -> list[str]:
            posted = []
            async with tenuto.Saga():
                for number in range(count):
                    await workflow.wait_condition(lambda: len(self.entries) > number)
                    how = post.execute if number % 2 else post.execute_local
                    posted.append(await how(self.entries[number]))
                    await die_if_told.execute_local()
            return posted

        @workflow.signal
        def add(self, entry: str) -> None:
            self.entries.append(entry)
"""
WRITE = """
    from main import *
    import threading
    threading.Thread.start = threading.Thread.join = lambda *_: None  # As if it died at the commit.
    tenuto.sqlalchemy.metadata.create_all(engine)
    count, *ids = sys.argv[1:]
    with Session(engine) as session, session.begin():
        session.execute(sqlalchemy.text("CREATE TABLE IF NOT EXISTS ledger (entry text)"))
        for id in ids:
            for number in range(int(count)):
                temporal.outbox(session).start_workflow(
                    Account.run, int(count), id=id, task_timeout=2,
                    start_signal="add", start_signal_args=[f"{id} {number}"],
                )
"""
WORKER = ("tenuto", "--app", "main:temporal", "worker")


@pytest.fixture
def app(project):
    return project.write({"main.py": APP, "write.py": WRITE})


def ledger(app):
    with closing(sqlite3.connect(app.root / "app.db", timeout=30)) as connection:
        return sorted(entry for (entry,) in connection.execute("SELECT entry FROM ledger"))


def test_both_send_each_others_rows_and_run_each_others_workflows(app, released, id):
    ids = [f"{id}-{number}" for number in range(10)]
    app.run("python", "write.py", 4, *ids[:5], PYTHONPATH=released)
    app.run("python", "write.py", 4, *ids[5:])
    # With no cache, each task replays on whichever worker takes it.
    app.write(
        {"main.py": APP.replace("engine)", "engine, worker_options={'max_cached_workflows': 0})")}
    )
    for path in (released, ""):
        app.start(*WORKER, PYTHONPATH=path)
    wait_until(lambda: len(ledger(app)) >= 40, "the ledger to fill", 120)
    results = [app.client.get_workflow_handle(each).result(timeout=90) for each in ids]
    assert results == [[f"{each} {number}" for number in range(4)] for each in ids]
    assert ledger(app) == sorted(entry for result in results for entry in result)


@pytest.mark.parametrize("is_upgrade", [True, False], ids=["upgrade", "downgrade"])
def test_a_local_call_that_one_committed_is_not_repeated_by_the_other(
    app, released, id, is_upgrade
):
    first, second = (released, "") if is_upgrade else ("", released)
    app.run("python", "write.py", 1, id, PYTHONPATH=first)
    assert app.start(*WORKER, PYTHONPATH=first, DIE="1").wait() == 9
    wait_until(lambda: ledger(app))
    app.start(*WORKER, PYTHONPATH=second)
    assert app.client.get_workflow_handle(id).result(timeout=60) == [f"{id} 0"] == ledger(app)


def test_a_job_waits_for_a_new_worker_and_old_ones_relay_it(app, first_release, id):
    enqueue = f"""
        from write import *
        with Session(engine) as session, session.begin():
            temporal.outbox(session).enqueue(post.with_options(id={id!r}), "job")
    """
    app.write({"enqueue.py": enqueue}).run("python", "enqueue.py", 0)
    old = app.start(*WORKER, PYTHONPATH=first_release).wait_for("is ready")
    wait_until(lambda: app.client.count_workflows(f"WorkflowId = '{id}'").count)
    app.start(*WORKER)
    assert app.client.get_workflow_handle(id).result(timeout=60) == "job"
    assert ledger(app) == ["job"]
    assert "ERROR" not in old.output


def test_rows_of_new_kinds_outlast_an_old_relay(app, first_release, id):
    write = f"""
        from write import *
        with Session(engine) as session, session.begin():
            outbox = temporal.outbox(session)
            for _ in range(2):
                outbox.get_workflow_handle({id!r}).signal(
                    "add", "early", dedupe_key="event", wait_for_start=600
                )
            outbox.start_workflow(Account.run, 1, id={id!r})
            outbox.set_schedule({id!r}, Account.run, 0, cron="@yearly")
    """
    app.write({"new.py": write}).run("python", "new.py", 0)
    app.start(*WORKER, PYTHONPATH=first_release).wait_for("Its format is 2", times=2).stop()
    app.run(*WORKER[:-1], "outbox", "retry")
    app.start(*WORKER)
    assert wait_until(lambda: ledger(app)) == ["early"]
    wait_until(lambda: "0 waiting, 0 failed" in app.run(*WORKER[:-1], "outbox", "status"))
    app.client.get_schedule_handle(id).describe()
    app.client.get_schedule_handle(id).delete()
