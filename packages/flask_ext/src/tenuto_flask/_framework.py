"""What surrounds an activity in Flask."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flask import Flask
from flask.ctx import AppContext

from tenuto._framework import Framework


class FlaskFramework(Framework):
    command = "flask temporal"

    def __init__(self, app: Flask) -> None:
        self._app = app

    def attempt_scope(self) -> AppContext:
        return self._app.app_context()

    @asynccontextmanager
    async def async_attempt_scope(self) -> AsyncIterator[None]:
        with self._app.app_context():
            yield
