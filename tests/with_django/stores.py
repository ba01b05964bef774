"""Each store behind one face, so that one test covers them all."""

import asyncio
import contextvars
import inspect
from contextlib import ExitStack, contextmanager

from django.db import transaction
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import NullPool, create_engine
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import sessionmaker

import tenuto
import tenuto_django
import tenuto_flask
from tenuto._database.outbox_table import OutboxTable
from tenuto._outbox.background import finish_sending
from tenuto.sqlalchemy import metadata

KINDS = [
    "django-postgres",
    "django-sqlite",
    "sync-postgres",
    "sync-sqlite",
    "async-postgres",
    "async-sqlite",
    "flask-sqlite",
]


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
    def __init__(self, kind, stack, postgres, tmp_path, configure, settings):
        self.orm, self.dialect = kind.split("-")
        self.using = None
        if self.orm == "django":
            configure(**{name.upper(): value for name, value in settings.items()})
            self.temporal = tenuto_django.temporal
            self.using = "default" if self.dialect == "postgres" else "lite"
        else:
            self._use_sqlalchemy(stack, postgres, tmp_path, settings)
        self.app = self.temporal._application
        [store] = [s for s in self.app.databases.stores() if s.name == (self.using or "default")]
        self.execute = stack.enter_context(store.connect())
        self.table = OutboxTable(self.execute, store.dialect, "default")
        stack.callback(finish_sending)
        self.sql("DROP TABLE IF EXISTS ledger")
        for statement in (
            "CREATE TABLE ledger (entry text)",
            "DELETE FROM tenuto_outbox",
            "DELETE FROM tenuto_result",
        ):
            self.sql(statement)

    def _use_sqlalchemy(self, stack, postgres, tmp_path, settings):
        url = f"sqlite:///{tmp_path}/app.db"
        if self.dialect == "postgres":
            url = postgres.url(postgres.create_database(), "postgresql+psycopg")
        engine = create_engine(url)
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
            engine = create_async_engine(
                url.replace("sqlite:", "sqlite+aiosqlite:"), poolclass=NullPool
            )
            self.sessions = async_sessionmaker(engine)
        self.temporal = tenuto.Temporal(database=self.sessions, **settings)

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
