"""From a declaration to the SDK's schedule."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from temporalio import client

from tenuto._app.application import Application
from tenuto._base.durations import as_timedelta
from tenuto._base.errors import TenutoError, suggest
from tenuto._base.options import for_the_sdk
from tenuto._base.problems import Problem
from tenuto._client.calls import Call, start_call
from tenuto._client.jobs import job_start
from tenuto._definitions.activities import BaseActivity
from tenuto._definitions.arguments import Arguments
from tenuto._definitions.schedules import Declared
from tenuto._schedules.clock_changes import clock_changes

_OF_THE_WORKFLOW = ("task_queue", "execution_timeout", "run_timeout", "retry_policy")
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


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
    if line and zone and (warning := clock_changes(_parsed(line), ZoneInfo(str(zone)))):
        yield Problem("W007", f"{what} {warning}")


def build(app: Application, declared: Declared) -> client.Schedule:
    options = declared.options
    durations = {
        n: as_timedelta(options[n], n)
        for n in ("every", "jitter", "catchup_window")
        if n in options
    }
    if ("cron" in options) == ("every" in options):
        raise ValueError("it needs one of cron and every.")
    if durations.get("every", timedelta.max) < timedelta(seconds=1):
        raise ValueError("every must be a second or more.")
    if durations.get("catchup_window", timedelta.max) < timedelta(seconds=10):
        raise ValueError("catchup_window must be ten seconds or more.")
    every = durations.get("every")
    call = _start(app, declared)
    call.options.pop("result_type", None)
    return client.Schedule(
        action=client.ScheduleActionStartWorkflow(call.name, **call.options),
        spec=client.ScheduleSpec(
            calendars=_calendars(options["cron"]) if "cron" in options else [],
            intervals=[client.ScheduleIntervalSpec(every)] if every else [],
            jitter=durations.get("jitter"),
            time_zone_name=_zone(str(options.get("time_zone", "UTC"))),
        ),
        policy=client.SchedulePolicy(
            overlap=options.get("overlap", client.ScheduleOverlapPolicy.SKIP),
            catchup_window=durations.get("catchup_window", timedelta(days=365)),
            pause_on_failure=options.get("pause_on_failure", False),
        ),
    )


def _start(app: Application, declared: Declared) -> Call:
    target = declared.workflow
    given = {name: declared.options[name] for name in _OF_THE_WORKFLOW if name in declared.options}
    if not isinstance(target, BaseActivity):
        return start_call(app, target, declared.args, {"id": declared.id, **given})
    if target._option("debounce") is not None or target._option("id"):
        raise TypeError("its jobs take their ids from it, so they can't have an id or debounce.")
    own = {name: given.pop(name) for name in ("task_queue", "retry_policy") if name in given}
    call = job_start(app, target.with_options(id=declared.id, **own), declared.args, {})
    del call.options["id_conflict_policy"]
    call.options.update(for_the_sdk(given), headers=Arguments.headers_of(call.options["args"]))
    return call


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        nearest = suggest(name, available_timezones())
        advice = nearest if nearest.startswith("Did") else "Use a name such as 'Europe/Paris'."
        raise ValueError(f"{name!r} is not a time zone. {advice}") from None


def _parsed(line: str) -> CronSim:
    """Read here, so that `check` needs no server and the line means what it does in cron."""
    fields = _SHORTHANDS.get(line.strip().lower(), line)
    if len(fields.split()) != 5:
        raise ValueError(
            f"the cron line {line!r} needs five fields: minute hour day month weekday."
        )
    try:
        cron = CronSim(fields, datetime.min)
    except CronSimError as error:
        raise ValueError(f"the cron line {line!r} is wrong: {error}.") from None
    if not all(isinstance(value, int) and value >= 0 for value in (*cron.days, *cron.weekdays)):
        raise ValueError(f"the cron line {line!r} uses L or #, which Temporal doesn't have.")
    return cron


def _calendars(line: str) -> list[client.ScheduleCalendarSpec]:
    cron = _parsed(line)
    days, weekdays = set(cron.days), {day % 7 for day in cron.weekdays if isinstance(day, int)}

    def calendar(days: set[int], weekdays: set[int]) -> client.ScheduleCalendarSpec:
        sets = {
            "minute": cron.minutes,
            "hour": cron.hours,
            "month": cron.months,
            "day_of_month": days,
            "day_of_week": weekdays,
        }
        ranges = {
            name: [client.ScheduleRange(value) for value in sorted(values)]
            for name, values in sets.items()
        }
        return client.ScheduleCalendarSpec(**ranges, comment=line)

    if cron.day_and:
        return [calendar(days, weekdays)]
    # With both a day and a weekday, cron runs on either. One of Temporal's calendars needs both.
    return [calendar(days, set(range(7))), calendar(set(range(1, 32)), weekdays)]
