"""What `check` finds wrong with the declared schedules."""

from collections import Counter
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from tenuto._app.application import Application
from tenuto._base.errors import TenutoError
from tenuto._base.problems import Problem
from tenuto._client.schedule_building import build, parsed_cron
from tenuto._definitions.schedules import Declared
from tenuto._schedules.clock_changes import clock_changes


def check_schedules(app: Application) -> Iterator[Problem]:
    declarations = app.registry.schedules
    for id, count in Counter(each.id for each in declarations).items():
        if count > 1:
            places = " and ".join(each.module for each in declarations if each.id == id)
            yield Problem("E002", f"The schedule {id!r} is declared more than once: {places}.")
    for declared in declarations:
        try:
            build(app, declared)
        except (TenutoError, TypeError, ValueError) as error:
            yield Problem("E012", f"The schedule {declared.id!r} in {declared.module}: {error}")
        else:
            yield from _check_clock(app, declared)


def _check_clock(app: Application, declared: Declared) -> Iterator[Problem]:
    line, zone = declared.options.get("cron"), declared.options.get("time_zone")
    what, own = f"The schedule {declared.id!r} in {declared.module}", app.framework.time_zone()
    if line and not zone and own not in ("UTC", "Etc/UTC"):
        fix = f"Give it time_zone={own!r} or time_zone='UTC'."
        yield Problem("W006", f"{what} runs in UTC, and the app's time zone is {own}. {fix}")
    if line and zone and (warning := clock_changes(parsed_cron(line), ZoneInfo(str(zone)))):
        yield Problem("W007", f"{what} {warning}")
