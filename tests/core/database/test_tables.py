"""Making Tenuto's tables, and finding that they are missing."""

import pytest
from django.core.management import call_command
from django.db.backends.sqlite3.base import DatabaseWrapper
from sqlalchemy import create_engine

import tenuto
import tenuto_django
from tenuto.sqlalchemy import metadata
from tests.site.flows import Inbox
from tests.site.stores import extra_alias

COLUMNS = """SELECT table_name, column_name, column_type, is_nullable
             FROM information_schema.columns
             WHERE table_schema = DATABASE() AND table_name LIKE 'tenuto%' ORDER BY 1, 2"""
FLASK_APP = """
    import flask, flask_migrate, flask_sqlalchemy, tenuto_flask, tenuto.sqlalchemy
    app = flask.Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = {url!r}
    db = flask_sqlalchemy.SQLAlchemy(app)
    flask_migrate.Migrate(app, db)
    temporal = tenuto_flask.Temporal(app, modules="app")
"""
DJANGO_SETTINGS = """
    import pymysql
    pymysql.install_as_MySQLdb()
    SECRET_KEY, INSTALLED_APPS = "for-tests", ["tenuto_django"]
    DATABASES = {{"default": {database!r}}}
"""


@pytest.fixture
def temporal(configure):
    return tenuto_django.temporal


def columns_from_sqlalchemy(server):
    name = server.create_database()
    engine = create_engine(server.url(name))
    metadata.create_all(engine)
    engine.dispose()
    return server.query(COLUMNS, database=name)


@pytest.mark.parametrize("product", ["mysql", "mariadb"])
def test_both_orms_make_the_same_tables_on_mysql(request, product):
    server = request.getfixturevalue(product)
    name = server.create_database()
    assert server.query("SELECT @@character_set_database", database=name) == [("utf8mb4",)]
    with extra_alias("my", server.django_settings(name)):
        call_command("migrate", "tenuto", database="my", verbosity=0)
    assert server.query(COLUMNS, database=name) == columns_from_sqlalchemy(server)


@pytest.mark.parametrize(("charset", "status"), [("utf8mb4", 1), ("utf8mb3", 0)])
def test_migrate_goes_on_from_what_the_release_left_on_mysql(
    project, mysql, first_release, charset, status
):
    name = mysql.create_database()
    mysql.query(f"ALTER DATABASE {name} CHARACTER SET {charset}")
    project.write({"settings.py": DJANGO_SETTINGS.format(database=mysql.django_settings(name))})
    migrate = ("python", "-m", "django", "migrate", "--settings=settings")
    project.run(*migrate, PYTHONPATH=first_release, status=status)
    assert "WARNINGS" not in project.run(*migrate)
    assert mysql.query(COLUMNS, database=name) == columns_from_sqlalchemy(mysql)


def test_on_another_database_migrate_succeeds_and_the_outbox_says_no(temporal, tmp_path, id):
    settings = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "other.db"}
    with extra_alias("other", settings) as connection:
        assert isinstance(connection, DatabaseWrapper)
        connection.vendor = "oracle"
        call_command("migrate", "tenuto", database="other", verbosity=0)
        with pytest.raises(tenuto.ConfigurationError, match="unsupported on oracle"):
            temporal.outbox(using="other").start_workflow(Inbox.run, [], id=id, task_queue=id)


@pytest.mark.parametrize("product", ["sqlite", "mysql"])
def test_flask_migrate_creates_the_tables_and_keeps_them(project, request, product):
    url = "sqlite:///app.db"
    if product == "mysql":
        server = request.getfixturevalue("mysql")
        url = server.url(server.create_database())
    source = FLASK_APP.format(url=url)
    check = ("flask", "temporal", "check", "--connect")
    assert "W005: Tenuto's tables are not in" in project.write({"app.py": source}).run(*check)
    source += "    def view(): temporal.outbox().start_workflow('Checkout', id='a')\n"
    assert "add_tables(db.metadata)" in project.write({"app.py": source}).run(*check, status=1)
    project.write({"app.py": source + "    tenuto.sqlalchemy.add_tables(db.metadata)\n"})
    for step in ("init", "migrate", "upgrade"):
        project.run("flask", "db", step)
    assert "No changes in schema detected" in project.run("flask", "db", "migrate")
    assert "tables" not in project.run(*check)
