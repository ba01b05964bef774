"""The project's one `Temporal`, which reads the `TEMPORAL` setting on first use."""

from collections.abc import Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from tenuto import ConfigurationError, Temporal
from tenuto._application import Application
from tenuto._settings.model import Settings
from tenuto._settings.sources import load_settings
from tenuto_django._framework import Django


def _load() -> Settings:
    if apps.apps_ready and not apps.is_installed("tenuto_django"):
        raise ConfigurationError('Add "tenuto_django" to INSTALLED_APPS.')
    given = getattr(settings, "TEMPORAL", {})
    if not isinstance(given, Mapping):
        raise ConfigurationError('TEMPORAL must be a dict, such as {"ADDRESS": "localhost:7233"}.')
    values = {str(name).lower(): value for name, value in given.items()}
    return load_settings(values, lambda name: f'TEMPORAL["{name.upper()}"]')


class DjangoTemporal(Temporal):
    def __init__(self) -> None:
        self._own = Application(_load, Django())


temporal = Temporal._of_the_project = DjangoTemporal()


@receiver(setting_changed)
def _forget_settings(setting: str, **_: Any) -> None:
    if setting in ("TEMPORAL", "INSTALLED_APPS", "TASKS"):
        temporal._application.reset()
