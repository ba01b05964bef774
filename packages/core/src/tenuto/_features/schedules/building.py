"""Turning a schedule as the app writes it into the SDK's."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from temporalio import client

from tenuto._app.application import Application
from tenuto._app.given_options import without_notes
from tenuto._base.durations import as_timedelta
from tenuto._base.generics import Options
from tenuto._base.options import for_the_sdk
from tenuto._client.calls import Call, check_id, start_call
from tenuto._definitions.activities import BaseActivity, spec_of
from tenuto._features.jobs.starts import job_start
from tenuto._features.schedules.clock_changes import corrections
from tenuto._features.schedules.cron_lines import parsed_cron
from tenuto._features.schedules.declaring import Declared, declared_in, refuse_unknown_options
from tenuto._features.schedules.time_zones import is_like_utc, zone_named
from tenuto._payloads.context.fairness import with_fairness
from tenuto._payloads.context.searchable import with_tags
from tenuto._payloads.context.values import read_context, with_context

_OF_THE_WORKFLOW = ("task_queue", "execution_timeout", "run_timeout", "retry_policy")
# The server adds a prefix to a schedule's id, and a time to the ids of its runs.
_MOST_ID_BYTES = 900


def build(app: Application, declared: Declared) -> client.Schedule:
    options = {name: value for name, value in declared.options.items() if value is not None}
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
    zone = zone_named(str(options.get("time_zone", "UTC")).strip())
    if "every" in options:
        spec = _interval_spec(durations["every"], zone)
    else:
        spec = cron_spec(options["cron"], zone)
        if "time_zone" not in options:
            _refuse_an_open_zone(options["cron"], zone_named(app.framework.time_zone()))
    spec.jitter = durations.get("jitter")
    call = _start(app, declared)
    call.options.pop("result_type", None)
    if attributes := call.options.pop("search_attributes", None):
        call.options["typed_search_attributes"] = attributes
    call.options["headers"] = without_notes(call.options["headers"])
    return client.Schedule(
        action=client.ScheduleActionStartWorkflow(call.name, **call.options),
        spec=spec,
        policy=client.SchedulePolicy(
            overlap=options.get("overlap", client.ScheduleOverlapPolicy.SKIP),
            catchup_window=durations.get("catchup_window", timedelta(days=365)),
            pause_on_failure=options.get("pause_on_failure", False),
        ),
    )


async def build_at_run_time(
    app: Application, id: str, target: object, args: Sequence[object], options: Options
) -> client.Schedule:
    """Build a schedule whose runs get the caller's context, and so its user and tenant."""
    check_id(id, _MOST_ID_BYTES)
    refuse_unknown_options(id, options)
    if any(each.id == id for each in declared_in(app.registry)):
        raise ValueError(f"The schedule {id!r} is declared in the code. Choose another id.")
    try:
        schedule = build(app, Declared(id, target, tuple(args), options, ""))
    except ValueError as error:  # Capitalised, since a form may show the message.
        raise ValueError(str(error)[:1].upper() + str(error)[1:]) from None
    action = schedule.action
    assert isinstance(action, client.ScheduleActionStartWorkflow)
    context = {k: v for k, v in (await read_context()).items() if k != "request_id"}
    action.headers = with_context(action.headers or {}, context)
    action.priority = with_fairness(action.priority, context, app.settings.fairness_key)
    action.typed_search_attributes = with_tags(
        action.typed_search_attributes, context, app.settings.searchable_context
    )
    return schedule


def _start(app: Application, declared: Declared) -> Call:
    target = declared.workflow
    given = {name: value for name in _OF_THE_WORKFLOW if (value := declared.options.get(name))}
    if not isinstance(target, BaseActivity):
        call = start_call(app, target, declared.args, {"id": declared.id, **given})
        call.options["headers"] = call.headers
        return call
    if spec_of(target).option("debounce") is not None or spec_of(target).option("id"):
        raise TypeError("its jobs take their ids from it, so they can't have an id or debounce.")
    own = {name: given.pop(name) for name in ("task_queue", "retry_policy") if name in given}
    call = job_start(
        app, target.with_options(id=declared.id, **own), declared.args, {}, is_scheduled=True
    ).call
    del call.options["id_conflict_policy"]
    call.options.update(for_the_sdk(given), headers=call.headers)
    return call


def cron_spec(line: str, zone: ZoneInfo) -> client.ScheduleSpec:
    fields = " ".join(parsed_cron(line).parts[-5:])
    skip, intervals = corrections(fields, zone, datetime.now(UTC).date())
    return client.ScheduleSpec(
        _calendars(line), [*intervals], skip=[*skip], time_zone_name=zone.key
    )


def _interval_spec(every: timedelta, zone: ZoneInfo) -> client.ScheduleSpec:
    if not is_like_utc(zone, every):
        raise ValueError(
            f"every counts from 1970 in UTC, so it can't follow the clocks of {zone.key}. Use a "
            "cron line, or leave time_zone out."
        )
    return client.ScheduleSpec([], [client.ScheduleIntervalSpec(every)], time_zone_name=zone.key)


def _refuse_an_open_zone(line: str, own: ZoneInfo) -> None:
    """Require a time_zone where the line would differ between the app's zone and UTC."""
    is_hourly = parsed_cron(line).parts[-4:] == ["*"] * 4
    if not is_like_utc(own, timedelta(hours=1) if is_hourly else timedelta.max):
        raise ValueError(
            f"the cron line {line!r} needs a time_zone, since the app's is not UTC. Give it "
            f"time_zone={own.key!r}, or time_zone='UTC'."
        )


def _calendars(line: str) -> list[client.ScheduleCalendarSpec]:
    cron = parsed_cron(line)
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
