"""Each store behind one face, so that one test covers them all."""

import asyncio
import contextvars
import inspect
from contextlib import ExitStack, contextmanager, suppress

from django.core.management import call_command
from django.db import connections, transaction
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import sessionmaker

import tenuto
import tenuto_django
import tenuto_flask
from tenuto._database.stores import dialect_for
from tenuto._features.outbox.quick_send import finish_sending
from tenuto._features.outbox.table import OutboxTable
from tenuto.sqlalchemy import current_session, metadata

# An ORM, a database and, for MySQL and MariaDB, an isolation level.
KINDS = [
    "django-postgres",
    "django-sqlite",
    "django-mysql-repeatable",
    "django-mariadb-committed",
    "sync-postgres",
    "sync-sqlite",
    "sync-mysql-committed",
    "sync-mariadb-repeatable",
    "async-postgres",
    "async-sqlite",
    "async-mysql-repeatable",
    "flask-sqlite",
]
EACH_DATABASE = [
    "django-postgres",
    "sync-sqlite",
    "django-mysql-committed",
    "sync-mariadb-repeatable",
]
_LEVELS = {"repeatable": "REPEATABLE READ", "committed": "READ COMMITTED"}
_ASYNC_DRIVERS = {"sqlite:": "sqlite+aiosqlite:", "mysql+pymysql:": "mysql+aiomysql:"}


def alias_of(kind):
    """Django's alias for that kind, unless it is the default."""
    orm, database, *_ = kind.split("-")
    return {"postgres": None, "sqlite": "lite"}.get(database, "my") if orm == "django" else None


@contextmanager
def extra_alias(alias, settings):
    connections.settings[alias] = connections.configure_settings({"default": settings})["default"]
    try:
        yield connections[alias]
    finally:
        connections[alias].close()
        del connections[alias], connections.settings[alias]


class Awaited:
    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        def call(*args, **kwargs):
            value = getattr(self._target, name)(*args, **kwargs)
            if inspect.isawaitable(value):
                value = self._runner.run(_wait(value), context=contextvars.copy_context())
            return Awaited(value, self._runner)

        return call


async def _wait(value):
    return await value


class Store:
    def __init__(self, kind, stack, request, settings):
        self.orm, self.dialect, level = [*kind.split("-"), None][:3]
        self.using = None
        self.server = None
        if self.dialect != "sqlite":
            fixture = "database" if self.dialect == "postgres" else self.dialect
            self.server = request.getfixturevalue(fixture)
        if self.orm == "django":
            request.getfixturevalue("configure")(**{k.upper(): v for k, v in settings.items()})
            self.temporal = tenuto_django.temporal
            self.using = alias_of(kind) or "default"
            if level:
                stack.enter_context(self._as_a_django_alias(_LEVELS[level]))
        else:
            options = {"isolation_level": _LEVELS[level]} if level else {}
            self._use_sqlalchemy(stack, request.getfixturevalue("tmp_path"), options, settings)
        self.app = self.temporal._application
        [self._own] = [
            s for s in self.app.databases.stores() if s.name == (self.using or "default")
        ]
        self.execute = stack.enter_context(self._own.connect())
        stack.callback(self._leave_no_rows)
        stack.callback(finish_sending)
        self.sql("DROP TABLE IF EXISTS ledger")
        for statement in (
            "CREATE TABLE ledger (entry text)",
            "DELETE FROM tenuto_outbox",
            "DELETE FROM tenuto_result",
        ):
            self.sql(statement)

    def _leave_no_rows(self):
        """The admin's tests share the project's database, and its pages show only a few rows."""
        with suppress(Exception):  # A test may have dropped the table, or stopped the server.
            self.sql("DELETE FROM tenuto_outbox")

    @property
    def table(self):
        return OutboxTable(self.execute, dialect_for(self._own), "default")

    @contextmanager
    def _as_a_django_alias(self, level):
        own = self.server.django_settings(self.server.create_database())
        with extra_alias(self.using, own | {"OPTIONS": {"isolation_level": level.lower()}}):
            call_command("migrate", "tenuto", database=self.using, verbosity=0)
            yield

    def _use_sqlalchemy(self, stack, tmp_path, options, settings):
        url = f"sqlite:///{tmp_path}/app.db"
        if self.server:
            url = self.server.url(self.server.create_database())
        self.url = url = url.replace("postgresql:", "postgresql+psycopg:")
        engine = create_engine(url, **options)
        stack.callback(engine.dispose)
        metadata.create_all(engine)
        if self.orm == "flask":
            self.flask = Flask(__name__)
            self.flask.config["SQLALCHEMY_DATABASE_URI"] = url
            self.temporal, self.db = (
                tenuto_flask.Temporal(self.flask, **settings),
                SQLAlchemy(self.flask),
            )
            with self.flask.app_context():
                stack.callback(self.db.engine.dispose)
            return
        self.sessions = sessionmaker(engine)
        if self.orm == "async":
            self.runner = stack.enter_context(asyncio.Runner())
            for blocking, asynchronous in _ASYNC_DRIVERS.items():
                url = url.replace(blocking, asynchronous)
            self.sessions = async_sessionmaker(
                create_async_engine(url, poolclass=NullPool, **options)
            )
        self.temporal = tenuto.Temporal(database=self.sessions, **settings)

    def write(self, entry):
        """In a transactional activity: add to the ledger. On an async engine, await it."""
        if self.orm == "django":
            with connections[self.using].cursor() as cursor:
                return cursor.execute("INSERT INTO ledger VALUES (%s)", [entry])
        return current_session().execute(text("INSERT INTO ledger VALUES (:e)"), {"e": entry})

    def ledger(self):
        return sorted(entry for (entry,) in self.sql("SELECT entry FROM ledger"))

    def sql(self, statement, **parameters):
        return [tuple(row) for row in self.execute(statement, parameters)]

    @contextmanager
    def transaction(self):
        """Gives the outbox. An exception rolls it back."""
        if self.orm == "django":
            with transaction.atomic(self.using):
                yield self.temporal.outbox(using=self.using)
            return
        with ExitStack() as stack:
            if self.orm == "flask":
                stack.enter_context(self.flask.app_context())
                self.session, outbox = self.db.session, self.temporal.outbox()
            elif self.orm == "async":
                session = self.sessions()
                self.session, outbox = (
                    Awaited(each, self.runner) for each in (session, self.temporal.aoutbox(session))
                )
            else:
                self.session = self.sessions()
                outbox = self.temporal.outbox(self.session)
            stack.callback(self.session.close)
            yield outbox
            self.session.commit()

    @contextmanager
    def savepoint_rolled_back(self):
        if self.orm == "django":
            with transaction.atomic(self.using):
                yield
                transaction.set_rollback(True, self.using)
        else:
            savepoint = self.session.begin_nested()
            yield
            savepoint.rollback()
