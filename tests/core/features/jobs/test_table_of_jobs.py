"""The manual's table of jobs, with real workers, and hooks in the other frameworks."""

import json

import django
import pytest

from scripts.processes import wait_until
from tests.helpers import PROMPT_BEATS
from tests.project.test_docs import ROOT, add_file, blocks, run_session

pytestmark = pytest.mark.once

TASKS = """
    import asyncio, time
    import tenuto
    from django.tasks import task

    BRIEF = {"start_to_close_timeout": 60, "heartbeat_timeout": 4, "auto_heartbeat": True}

    @tenuto.activity(**BRIEF, process=True, transactional=True)
    def survives() -> None:
        from temporalio import activity
        print("began", flush=True)
        time.sleep(60 * (activity.info().attempt == 1))

    @tenuto.activity(**BRIEF, max_attempts=1)
    async def dies() -> None:
        print("began", flush=True)
        await asyncio.sleep(60)

    @task
    def greet(name):
        return name
"""
SETTINGS = """# mysite/settings.py
TASKS = {"default": {"BACKEND": "tenuto_django.tasks.TemporalBackend"}}
DATABASES["default"] = %r
TEMPORAL["WORKER_OPTIONS"] = %r
"""
ENQUEUE = """
from django.db import transaction
from shop.tasks import *
from tenuto_django import temporal
with transaction.atomic():
    survives.with_options(id="rolled back").enqueue()
    transaction.set_rollback(True)
with transaction.atomic():
    survives.enqueue()
dies.enqueue()
greet.enqueue("Ada")
temporal.client.set_schedule(%r, share, 6, 2, every="1d").trigger()
"""
READ = """
import json
from shop.models import JobRecord
rows = JobRecord.objects.all()
print(json.dumps({r.name: [bool(r.enqueued), r.attempts, r.outcome, r.error] for r in rows}))
"""


@pytest.mark.skipif(django.VERSION < (6, 0), reason="django.tasks is new in Django 6")
def test_it_stays_right_though_a_worker_is_killed_in_mid_job(project, postgres, id):
    tutorial, recipe = blocks(ROOT / "docs/django.md"), blocks(ROOT / "docs/hooks.md")
    assert sum(len(text.splitlines()) for _, text in recipe[:3]) < 40
    for kind, text in [*tutorial, *recipe]:
        if kind == "python":
            add_file(project, text)
        elif "startproject" in text:
            list(run_session(project, text, 0))
    database = postgres.django_settings(postgres.create_database())
    add_file(project, SETTINGS % (database, PROMPT_BEATS))
    add_file(project, "# shop/tasks.py" + TASKS.replace("\n    ", "\n"))

    def manage(*words):
        return project.run("python", "manage.py", *words)

    manage("makemigrations", "shop")
    manage("migrate")
    manage("shell", "-v0", "-c", ENQUEUE % id)
    project.start("python", "manage.py", "runworker").wait_for("began", times=2).kill()
    project.start("python", "manage.py", "runworker")

    def finished():
        rows = json.loads(manage("shell", "-v0", "-c", READ))
        return len(rows) >= 4 and all(row[2] for row in rows.values()) and rows

    rows = wait_until(finished, seconds=120)
    assert {name: row[2:] for name, row in rows.items()} == {
        "survives": ["completed", ""],
        "dies": ["failed", "TimeoutError: activity Heartbeat timeout"],
        "shop.tasks.greet": ["completed", ""],
        "share": ["completed", ""],
    }
    assert [rows["survives"][:2], rows["dies"][:2], rows["share"][0]] == [
        [True, 2],
        [True, 1],
        False,
    ]


HOOKS = """
    import tenuto
    from sqlalchemy import text
    from tenuto.sqlalchemy import callers_session, metadata

    class Audit(tenuto.Hooks):
        def enqueued(self, job):
            callers_session().execute(text("INSERT INTO audit VALUES (:n)"), job.arguments)

    @tenuto.activity(start_to_close_timeout=5)
    def work(n: int) -> None: ...

    WRITE, READ = text("INSERT INTO audit VALUES (0)"), text("SELECT n FROM audit WHERE n")
    CREATE = text("CREATE TABLE audit (n int)")
"""
FLASK = """
    from flask import Flask
    from flask_sqlalchemy import SQLAlchemy
    from tenuto_flask import Temporal, http

    app = Flask(__name__)
    app.config |= {"SQLALCHEMY_DATABASE_URI": "sqlite://", "TEMPORAL_HOOKS": [Audit]}
    db = SQLAlchemy(app)
    Temporal(app, modules=__name__)

    @app.post("/<int:n>")
    def view(n):
        db.session.execute(WRITE)
        work.enqueue(n)
        response = http.start_response(work, 10 * n, status_url=str)
        db.session.commit() if n == 1 else db.session.rollback()
        return response

    def test_it():
        with app.app_context():
            db.session.execute(CREATE)
        assert [app.test_client().post(f"/{n}").status_code for n in (1, 2)] == [202, 202]
        with app.app_context():
            assert db.session.scalars(READ).all() == [1, 10]
"""
FASTAPI = """
    import asyncio
    from fastapi import FastAPI
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
    from tenuto_fastapi import Temporal

    engine = create_async_engine("sqlite+aiosqlite:///app.db")
    temporal = Temporal(FastAPI(), modules=__name__, database=engine, hooks=Audit)

    async def main():
        async with AsyncSession(engine) as session:
            await session.execute(CREATE)
            for n in (1, 2):
                await temporal.aoutbox(session).enqueue(work, n)
                await work.aenqueue(10 * n)
                await (session.commit() if n == 1 else session.rollback())
            assert (await session.scalars(READ)).all() == [1, 10]
        await engine.dispose()

    def test_it():
        asyncio.run(main())
"""


@pytest.mark.parametrize("source", [FLASK, FASTAPI], ids=["flask", "fastapi"])
def test_enqueued_writes_in_the_callers_session(project, source):
    project.write({"test_app.py": HOOKS + source})
    assert "1 passed" in project.run("pytest", "-q", "--tb=short", TEMPORAL_IN_TESTS="")
