"""The extension object."""

import os
from typing import Any, Unpack
from weakref import WeakSet

from flask import Flask, current_app, has_app_context

import tenuto
from tenuto._application import Application
from tenuto._settings.model import Settings, SettingsArguments
from tenuto._settings.sources import load_settings, variable
from tenuto_flask._command import command
from tenuto_flask._framework import FlaskFramework
from tenuto_flask._requests import pass_on_context

_PREFIX = "TEMPORAL_"


class Temporal(tenuto.Temporal):
    """Keyword arguments are defaults for every app. An app's `TEMPORAL_*` config wins."""

    def __init__(self, app: Flask | None = None, **settings: Unpack[SettingsArguments]) -> None:
        self._defaults = settings
        self._apps: WeakSet[Flask] = WeakSet()
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask) -> None:
        if "tenuto" in app.extensions:
            raise tenuto.ConfigurationError(f"The app {app.name!r} already has a Temporal.")
        self._settings_of(app)  # To fail now. They are read again on first use, as config may grow.
        app.extensions["tenuto"] = Application(lambda: self._settings_of(app), FlaskFramework(app))
        app.cli.add_command(command)
        pass_on_context(app)
        self._apps.add(app)
        self._latest = app

    @property
    def _application(self) -> Application:
        return self._choose(is_under_test=Application.stand_in is not None)

    @property
    def _application_under_test(self) -> Application:
        return self._choose(is_under_test=True)

    def _choose(self, *, is_under_test: bool) -> Application:
        apps = [current_app._get_current_object()] if has_app_context() else list(self._apps)  # type: ignore[attr-defined]
        if len(apps) > 1 and is_under_test:
            apps = [self._latest]  # Tests make many apps with one factory, and mean the last.
        if len(apps) > 1:
            raise tenuto.ConfigurationError(
                "This Temporal serves several apps. Choose one with `with app.app_context():`."
            )
        if not apps or apps[0] not in self._apps:
            raise tenuto.ConfigurationError("Call temporal.init_app(app) on this app first.")
        application: Application = apps[0].extensions["tenuto"]
        return application

    def _settings_of(self, app: Flask) -> Settings:
        values: dict[str, Any] = dict(self._defaults)
        for key, value in app.config.items():
            name = key.removeprefix(_PREFIX).lower()
            # A config that copies the environment also gets what Kubernetes and the SDK put there.
            is_foreign = name not in Settings.model_fields and key in os.environ
            if key.startswith(_PREFIX) and not is_foreign and value is not None:
                values[name] = value

        def spell(name: str) -> str:
            is_keyword = name in self._defaults and variable(name) not in app.config
            return name if is_keyword else variable(name)

        return load_settings(values, spell)
