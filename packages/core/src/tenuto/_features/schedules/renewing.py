"""Keeping the clock changes in a run-time schedule written far enough ahead."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from temporalio import client
from temporalio.api.schedule.v1 import Schedule
from temporalio.api.workflowservice import v1 as api

from tenuto._app.application import Application
from tenuto._features.schedules.building import cron_spec
from tenuto._features.schedules.clock_changes import EPOCH, ONCE
from tenuto._features.schedules.replacing import revise
from tenuto._sdk.service import spec_as_proto

_MUST_REACH = timedelta(days=3650)


def coming_instants(spec: client.ScheduleSpec) -> list[datetime]:
    """The instants that stand in for the spec's cron line when the clocks change."""
    now = datetime.now(UTC)
    instants = (EPOCH + each.every for each in spec.intervals if each.every > ONCE)
    return [each for each in instants if now < each < now + _MUST_REACH]


def may_be_due(listed: client.ScheduleListDescription) -> bool:
    """Whether a schedule may need renewing, judged by the few intervals that a list shows."""
    spec = listed.schedule.spec if listed.schedule else client.ScheduleSpec()
    return bool(spec.calendars) and not coming_instants(spec) and is_due(spec)


def is_due(spec: client.ScheduleSpec) -> bool:
    return bool(spec.calendars) and coming_instants(spec) != coming_instants(_renewed(spec))


async def renew(app: Application, id: str) -> None:
    def change(old: api.DescribeScheduleResponse) -> Schedule:
        spec = old.schedule.spec
        if spec.structured_calendar:  # The schedule may have been replaced meanwhile.
            line = spec.structured_calendar[0].comment
            new = spec_as_proto(cron_spec(line, _zone(spec.timezone_name)))
            del spec.interval[:], spec.exclude_structured_calendar[:]
            spec.interval.extend(new.interval)
            spec.exclude_structured_calendar.extend(new.exclude_structured_calendar)
        return old.schedule

    which = api.DescribeScheduleRequest(namespace=app.endpoint.namespace, schedule_id=id)
    await revise(app.connection.workflow_service, which, app.connection.client.identity, change)


def _renewed(spec: client.ScheduleSpec) -> client.ScheduleSpec:
    try:
        return cron_spec(spec.calendars[0].comment or "", _zone(spec.time_zone_name))
    except ValueError:  # An operator has edited the schedule.
        return spec


def _zone(name: str | None) -> ZoneInfo:
    return ZoneInfo(name or "UTC")
