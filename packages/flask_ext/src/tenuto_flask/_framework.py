"""What is particular to Flask: its config, its app context, and Flask-SQLAlchemy."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from flask import Flask, current_app, has_app_context
from flask.ctx import AppContext

from tenuto import ext

_PREFIX = "TEMPORAL_"


class FlaskFramework(ext.Framework):
    def __init__(self, app: Flask, defaults: Mapping[str, object]) -> None:
        self._app = app
        self._defaults = defaults

    def settings(self) -> dict[str, object]:
        values = dict(self._defaults)
        for key, value in self._app.config.items():
            name = key.removeprefix(_PREFIX).lower()
            # A config that copies the environment also gets what Kubernetes and the SDK put there.
            is_foreign = name not in ext.SettingsArguments.__annotations__ and key in os.environ
            if key.startswith(_PREFIX) and not is_foreign and value is not None:
                values[name] = value
        return values

    def spell_setting(self, name: str) -> str:
        key = _PREFIX + name.upper()
        return name if name in self._defaults and key not in self._app.config else key

    def is_current(self) -> bool:
        return has_app_context() and current_app == self._app

    def databases(self, setting: object) -> ext.Databases | None:
        """Flask-SQLAlchemy's database, unless the settings name another."""
        db = self._app.extensions.get("sqlalchemy")
        if db is None or setting not in (None, db):
            return super().databases(setting)
        with self._app.app_context():
            if None not in db.engines:
                return None
            return ext.sqlalchemy_databases(db.engine, db.session, db.engines)

    def attempt_scope(self) -> AppContext:
        return self._app.app_context()

    @asynccontextmanager
    async def async_attempt_scope(self) -> AsyncIterator[None]:
        with self._app.app_context():
            yield
