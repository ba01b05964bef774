"""What surrounds an activity in Flask."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flask import Flask
from flask.ctx import AppContext

from tenuto._database.stores import Databases, sqlalchemy_databases
from tenuto._framework import Framework
from tenuto._settings.model import Settings


class FlaskFramework(Framework):
    def __init__(self, app: Flask) -> None:
        self._app = app

    def databases(self, settings: Settings) -> Databases | None:
        """Flask-SQLAlchemy's database, unless the settings name another."""
        db = self._app.extensions.get("sqlalchemy")
        if db is None or settings.database not in (None, db):
            return super().databases(settings)
        with self._app.app_context():
            return sqlalchemy_databases(db.engine, db.session) if None in db.engines else None

    def attempt_scope(self) -> AppContext:
        return self._app.app_context()

    @asynccontextmanager
    async def async_attempt_scope(self) -> AsyncIterator[None]:
        with self._app.app_context():
            yield
