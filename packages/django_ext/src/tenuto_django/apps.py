from django.apps import AppConfig
from django.core import checks

from tenuto_django._checks import SYSTEM_CHECKS
from tenuto_django._writes import watch_connections


class TenutoConfig(AppConfig):
    name = "tenuto_django"
    label = "tenuto"
    verbose_name = "Temporal"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        watch_connections()
        for check in SYSTEM_CHECKS:
            checks.register(check, "tenuto")
