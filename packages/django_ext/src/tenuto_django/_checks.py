"""System checks. None needs the network."""

from django.apps import apps
from django.conf import settings
from django.core import checks, management

from tenuto import ext
from tenuto_django._temporal import temporal


def check_tenuto(**_: object) -> list[checks.CheckMessage]:
    return [
        (checks.Error if problem.is_error else checks.Warning)(
            problem.message, id=f"tenuto.{problem.code}"
        )
        for problem in ext.Inspector(temporal).problems()
    ]


def check_command_names(**_: object) -> list[checks.CheckMessage]:
    """Warn if another app has a command of Tenuto's name, since Django silently picks the first."""
    ours = ("runworker", "temporal")
    found: list[checks.CheckMessage] = []
    for config in apps.get_app_configs():
        if config.name == "tenuto_django":
            continue
        for name in set(management.find_commands(f"{config.path}/management")) & set(ours):
            winner = management.get_commands()[name]
            found.append(
                checks.Warning(
                    f"Both {config.name} and tenuto_django have the command {name!r}, and "
                    f"`manage.py {name}` runs that of {winner}.",
                    hint="The app that is first in INSTALLED_APPS wins. "
                    "`manage.py temporal worker` is the same as Tenuto's runworker.",
                    id="tenuto.W101",
                )
            )
    return found


def check_pools(**_: object) -> list[checks.CheckMessage]:
    return [
        checks.Warning(
            f"The database {alias!r} has a pool without CONN_HEALTH_CHECKS, so after a restart of "
            "the database the first activities fail and are retried.",
            hint='Set "CONN_HEALTH_CHECKS": True.',
            id="tenuto.W102",
        )
        for alias, database in settings.DATABASES.items()
        if database.get("OPTIONS", {}).get("pool") and not database.get("CONN_HEALTH_CHECKS")
    ]


SYSTEM_CHECKS = (check_tenuto, check_command_names, check_pools)
