import uuid
from datetime import timedelta

import pytest
from flask import Flask, current_app, g
from flask_login import LoginManager, UserMixin
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import text
from temporalio import activity, workflow
from temporalio.common import RetryPolicy

import tenuto
import tenuto_flask
from tenuto.testing import TemporalEnv
from tenuto_flask import Temporal
from tests.helpers import logged

db = SQLAlchemy()
OPTIONS = {"start_to_close_timeout": 10, "retry_policy": RetryPolicy(timedelta(milliseconds=10))}


def _look():
    fresh = "seen" not in g
    g.seen = True
    if activity.info().attempt == 1:
        raise LookupError("first attempt")
    return [current_app.config["NAME"], fresh, db.session.scalar(text("SELECT 7"))]


@tenuto.activity(**OPTIONS)
def look() -> list:
    return _look()


@tenuto.activity(**OPTIONS)
async def look_async() -> list:
    return _look()


@workflow.defn
class Look:
    @workflow.run
    async def run(self) -> list:
        return [await look.execute(), await look_async.execute()]


@workflow.defn
class Context:
    @workflow.run
    async def run(self, query: bool = False) -> dict:
        if query:
            db.session.scalar(text("SELECT 7"))
        return dict(tenuto.current_context())


@pytest.fixture
def temporal():
    return Temporal(modules=__name__)


@pytest.fixture
def create_app(temporal, server):
    apps = []

    def create(name="one", **config):
        app = Flask(__name__)
        app.config.update(
            NAME=name,
            SQLALCHEMY_DATABASE_URI="sqlite://",
            TEMPORAL_ADDRESS=server.address,
            TEMPORAL_TASK_QUEUE=uuid.uuid4().hex,
            **config,
        )
        db.init_app(app)
        apps.append(app)
        temporal.init_app(app)
        return app

    yield create
    for app in apps:
        with app.app_context():
            db.engine.dispose()


def test_each_attempt_has_a_fresh_app_context_and_its_teardown(temporal, create_app, id):
    app, teardowns = create_app(), []
    app.teardown_appcontext(lambda error: activity.in_activity() and teardowns.append(type(error)))
    with temporal.worker():
        assert temporal.client.execute_workflow(Look.run, id=id) == [["one", True, 7]] * 2
    assert teardowns == [LookupError, type(None)] * 2


def test_a_factory_with_several_apps(temporal, create_app, id):
    apps = [create_app("one"), create_app("two")]
    for app in apps:
        with app.app_context(), temporal.worker():
            g.seen = True
            assert temporal.client.execute_workflow(Look.run, id=id)[0] == [
                app.config["NAME"],
                True,
                7,
            ]
    with pytest.raises(tenuto.ConfigurationError, match="several apps"):
        _ = temporal.client
    with Flask("other").app_context(), pytest.raises(tenuto.ConfigurationError, match="init_app"):
        _ = temporal.client


def test_a_view_passes_on_its_request_and_user(temporal, create_app, id):
    class User(UserMixin):
        id = 7

    app = create_app(SECRET_KEY="for-tests")
    LoginManager(app).request_loader(lambda request: User() if "user" in request.args else None)
    app.get("/")(lambda: temporal.client.execute_workflow(Context.run, id=id))
    with temporal.worker():
        assert app.test_client().get("/?user", headers={"X-Request-ID": "r-1"}).json == {
            "request_id": "r-1",
            "user_id": "7",
        }
        assert list(app.test_client().get("/").json) == ["request_id"]
    assert tenuto.current_context() == {}


def test_a_query_in_a_workflow_is_named(temporal, create_app, id, caplog):
    create_app()
    with temporal.worker():
        temporal.client.start_workflow(Context.run, True, id=id)
        assert """`db.session.scalar(text("SELECT 7"))`""" in str(logged(caplog, id).exc_info[1])


def test_config_keys(create_app, monkeypatch):
    with pytest.raises(
        tenuto.ConfigurationError, match="TEMPORAL_ADRESS. Did you mean 'TEMPORAL_ADDRESS'"
    ):
        create_app(TEMPORAL_ADRESS="x")
    monkeypatch.setenv("TEMPORAL_PORT", "tcp://kubernetes")
    app = create_app(TEMPORAL_PORT="tcp://kubernetes")
    app.config["TEMPORAL_CONCURRENCY"] = "3"
    assert app.extensions["tenuto"]._application.settings.concurrency == 3


def test_flask_temporal(project, id):
    project.write(
        {
            "shop/__init__.py": """
                from flask import Flask
                from tenuto_flask import Temporal
                temporal = Temporal()
                def create_app():
                    app = Flask(__name__)
                    app.config["TEMPORAL_MODULES"] = "shop"
                    temporal.init_app(app)
                    return app
            """,
            "shop/jobs.py": """
                import flask, tenuto
                from temporalio import workflow
                @tenuto.activity(start_to_close_timeout=10)
                def name() -> str:
                    return flask.current_app.name
                @workflow.defn
                class Name:
                    @workflow.run
                    async def run(self) -> str:
                        return await name.execute()
            """,
        }
    )
    flask = ("flask", "--app", "shop", "temporal")
    assert "No errors in 1 workflow" in project.run(*flask, "check", "--connect")
    assert "--reload" in project.run(*flask, "worker", "--help")
    worker = project.start(*flask, "worker").wait_for("Tenuto worker is ready")
    assert project.execute("Name", id=id) == "shop"
    assert worker.stop() == 0


def test_under_the_kit_the_latest_app_of_a_factory_is_meant(id):
    temporal = tenuto_flask.Temporal(modules=__name__)
    apps = [Flask(name) for name in ("earlier", "latest")]
    for app in apps:
        temporal.init_app(app)
    with TemporalEnv(temporal):
        assert temporal._application is apps[-1].extensions["tenuto"]._application
