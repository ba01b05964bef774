import os
import sys
from datetime import date
from pathlib import Path

import pytest
from temporalio import workflow

import tenuto
from tests.helpers import logged

FLOW = """
    import datetime, random, time, uuid
    from datetime import date
    from uuid import uuid4
    from temporalio import workflow
    from PKG import engine, helpers
    from .models import Base

    runs = []

    @workflow.defn
    class Flow:
        @workflow.run
        async def run(self) -> object:
            runs.append(1)
            return %s
"""
APP = {
    "__init__.py": """
        import os, sqlalchemy, flask
        os.environ["PKG_LOADS"] = os.environ.get("PKG_LOADS", "") + "x"
        app = flask.Flask(__name__)
        engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool)
    """,
    "models.py": """
        from sqlalchemy.orm import DeclarativeBase
        class Base(DeclarativeBase): ...
    """,
    "helpers.py": """
        import time
        def stamp():
            return time.time() > 0
    """,
}


@pytest.fixture
def returning(make_temporal, package):
    def make(expression, path="flows.py", guarded=()):
        name = package({**APP, path: FLOW % expression})
        return name, make_temporal(
            modules=name, guarded_modules=[f"{name}.{each}" for each in guarded]
        )

    return make


def test_an_ordinary_app_loads_and_its_package_runs_once(returning, id):
    name, app = returning("[len(runs), workflow.unsafe.in_sandbox(), Base.__name__]")
    with app.worker():
        results = [app.client.execute_workflow("Flow", id=id) for _ in range(2)]
    assert results == [[1, True, "Base"]] * 2, "each run has its own module"
    assert os.environ.pop(f"{name}_LOADS") == "x"
    assert sys.modules[name].flows is sys.modules[f"{name}.flows"]
    assert sys.modules[name].flows.runs == []


@pytest.mark.parametrize(
    ("call", "named", "instead"),
    [
        ("datetime.datetime.now()", "datetime.datetime.now()", "workflow.now()"),
        ("date.today()", "datetime.date.today()", "workflow.now().date()"),
        ("time.time()", "time.time()", "workflow.time()"),
        ("time.sleep(1)", "time.sleep()", "workflow.sleep()"),
        ("random.randint(1, 6)", "random.randint()", "workflow.random().randint()"),
        ("uuid.uuid4()", "uuid.uuid4()", "workflow.uuid4()"),
        ("uuid4()", "uuid.uuid4()", "workflow.uuid4()"),
        ("engine.connect()", "`return engine.connect()`", "Move it into an activity"),
        ("open('/dev/null')", "open", "from inside a workflow"),
    ],
)
def test_a_nondeterministic_call_is_named_with_its_replacement(
    returning, id, caplog, call, named, instead
):
    _, app = returning(call)
    with app.worker():
        app.client.start_workflow("Flow", id=id)
        error = logged(caplog, id).exc_info[1]
    assert isinstance(error, workflow.NondeterminismError)
    assert named in str(error)
    assert instead in str(error)


def test_a_module_that_is_named_as_guarded(returning, id, caplog):
    _, app = returning("helpers.stamp()", guarded=["helpers"])
    with app.worker():
        app.client.start_workflow("Flow", id=id)
        assert "time.time()" in str(logged(caplog, id).exc_info[1])


def test_workflows_in_nested_packages_and_base_classes(make_temporal, package, id, caplog):
    name = package(
        {
            "base.py": """
                import uuid
                class Base:
                    def token(self):
                        return uuid.uuid4()
            """,
            "flows/__init__.py": "from PKG.flows.parent import Parent",
            "flows/child.py": """
                from temporalio import workflow
                from ..base import Base

                @workflow.defn
                class Child(Base):
                    @workflow.run
                    async def run(self) -> None:
                        self.token()
            """,
            "flows/parent.py": """
                from temporalio import workflow
                import PKG.flows.child

                @workflow.defn
                class Parent:
                    @workflow.run
                    async def run(self, id: str) -> None:
                        await workflow.execute_child_workflow(PKG.flows.child.Child.run, id=id)
            """,
        }
    )
    app = make_temporal(modules=f"{name}.flows")
    with app.worker():
        app.client.start_workflow("Parent", f"{id}-child", id=id)
        assert "uuid.uuid4()" in str(logged(caplog, f"{id}-child").exc_info[1])


def test_a_running_worker_keeps_the_code_that_it_loaded(returning, id):
    name, app = returning("'old'")
    with app.worker():
        Path(sys.modules[f"{name}.flows"].__file__).write_text("half a deploy (")
        assert app.client.execute_workflow("Flow", id=id) == "old"


def test_a_module_that_cant_run_in_the_sandbox_stops_the_worker(make_temporal, package):
    name = package({**APP, "flows.py": FLOW % "1\n    STARTED = datetime.datetime.now()"})
    with pytest.raises(
        tenuto.ConfigurationError, match=r"flows\.py, line 16\): datetime\.datetime\.now"
    ):
        make_temporal(modules=name).worker().__enter__()


def test_class_patterns_and_babel_work_as_they_do_outside(make_temporal, package, id):
    source = """
        import datetime as dt
        from datetime import date
        from babel.dates import format_date
        from temporalio import workflow

        @workflow.defn
        class Flow:
            @workflow.run
            async def run(self, day: date) -> list[str]:
                return [self.say(each) for each in (workflow.now(), [day], [date(2026, 1, 2)], 7)]

            def say(self, value):
                match value:
                    case dt.datetime():
                        return "a time"
                    case [date(year=2026) as day]:
                        return format_date(day, "long", locale="fr")
                return "other"
    """
    app = make_temporal(modules=package({"flows.py": source}))
    with app.worker():
        said = app.client.execute_workflow("Flow", date(2026, 3, 4), id=id)
    assert said == ["a time", "4 mars 2026", "2 janvier 2026", "other"]
