"""The extension object, and what it adds to an app."""

from collections.abc import Iterable
from typing import Any, Unpack
from weakref import WeakKeyDictionary
from wsgiref.types import StartResponse, WSGIEnvironment

import click
from flask import Flask, current_app, has_app_context, has_request_context
from flask.cli import with_appcontext

import tenuto
from tenuto import ext
from tenuto_flask._framework import FlaskFramework


class Temporal(ext.Chooser):
    """Tenuto for Flask. Keyword arguments are defaults, which an app's `TEMPORAL_*` overrides."""

    def __init__(self, app: Flask | None = None, **settings: Unpack[ext.SettingsArguments]) -> None:
        super().__init__(self._of_its_apps, "Choose one with `with app.app_context():`.")
        self._defaults = settings
        self._apps: WeakKeyDictionary[Flask, None] = WeakKeyDictionary()
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        """Give the app its settings, the `flask temporal` command, and its requests' context."""
        if "tenuto" in app.extensions:
            raise tenuto.ConfigurationError(f"The app {app.name!r} already has a Temporal.")
        framework, inner = FlaskFramework(app, self._defaults), app.wsgi_app

        def wsgi_app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            values = _Values(environ.get("HTTP_X_REQUEST_ID"))

            def start(status: str, *rest: Any, **named: Any) -> Any:
                values.has_failed = status >= "400"
                return start_response(status, *rest, **named)

            with ext.request_context(values):
                return inner(environ, start)

        ext.Extension(framework, framework.settings())  # Validate the config so far.
        app.extensions["tenuto"] = ext.Extension(framework, framework.settings)
        app.wsgi_app = wsgi_app  # type: ignore[method-assign]
        app.cli.add_command(_command)
        self._apps[app], self._latest = None, app  # The latest is kept alive, for tests.

    def _of_its_apps(self) -> list[tenuto.Temporal]:
        apps = [app for app in self._apps if not has_app_context() or app == current_app]
        if not apps:
            raise tenuto.ConfigurationError("Call temporal.init_app(app) on this app first.")
        return [app.extensions["tenuto"] for app in apps]


class _Values(ext.RequestValues):
    def user_id(self) -> object:
        if not (has_request_context() and hasattr(current_app, "login_manager")):
            return None
        from flask_login import current_user

        return current_user.get_id()


@click.command(
    "temporal",
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
@with_appcontext
def _command(words: tuple[str, ...]) -> None:
    """Run and inspect the app's Temporal workflows."""
    temporal = current_app.extensions["tenuto"]
    raise SystemExit(ext.run_command(temporal, words, program="flask temporal"))
