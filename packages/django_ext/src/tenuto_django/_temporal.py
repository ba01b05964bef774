"""The project's one `Temporal`, which reads the `TEMPORAL` setting on first use."""

from collections.abc import Mapping

from django.apps import apps
from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from tenuto import ConfigurationError, ext
from tenuto_django._framework import Django


def _read() -> dict[str, object]:
    if apps.apps_ready and not apps.is_installed("tenuto_django"):
        raise ConfigurationError('Add "tenuto_django" to INSTALLED_APPS.')
    given = getattr(settings, "TEMPORAL", {})
    if not isinstance(given, Mapping):
        raise ConfigurationError('TEMPORAL must be a dict, such as {"ADDRESS": "localhost:7233"}.')
    return {str(name).lower(): value for name, value in given.items()}


temporal = ext.Extension(Django(), _read)
"""The project's `Temporal`. It reads the `TEMPORAL` setting on first use."""


@receiver(setting_changed)
def _forget_settings(setting: str, **_: object) -> None:
    if setting in ("TEMPORAL", "INSTALLED_APPS", "TASKS"):
        ext.reload_settings(temporal)
