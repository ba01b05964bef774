"""Running a cron line as Debian's cron does on the days when the clocks change.

The server matches the wall clock, so it misses a skipped hour and may run a repeated one twice.
For each change, a dated calendar takes those hours out, and intervals put the right instants back.
"""

import bisect
import functools
import itertools
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim
from temporalio.client import ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange

YEARS_AHEAD = 30
ONCE = timedelta(days=20_000)
"""An interval counts from 1970, so one that is longer than this stands for a single instant."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ENOUGH_INTERVALS = 2000
_DAY, _HOUR, _MINUTE, _SECOND = (timedelta(seconds=each) for each in (86_400, 3600, 60, 1))


class Corrections(NamedTuple):
    skip: list[ScheduleCalendarSpec]
    intervals: list[ScheduleIntervalSpec]


class _Change(NamedTuple):
    at: datetime
    before: datetime
    """The wall time at the change, by the old offset."""
    after: datetime


@functools.lru_cache(maxsize=256)
def corrections(line: str, zone: ZoneInfo, today: date) -> Corrections:
    """The skips and extra instants that a cron line needs for the coming clock changes."""
    found = Corrections([], [])
    # Debian's cron lets a line follow the wall clock if its minute or its hour has a `*`.
    is_fixed = not any(field.startswith("*") for field in line.split()[:2])
    for year in range(today.year, today.year + YEARS_AHEAD + 1):
        for change in _changes(zone, year):
            if change.at.date() < today - _DAY or not (span := _misread(change, line, is_fixed)):
                continue
            walls = _matches(line, *span)
            instants = {at for wall in walls for at in _instants(wall, zone, change, is_fixed)}
            found.skip.extend(_second_0_of(*span))
            found.intervals.extend(
                ScheduleIntervalSpec(each - EPOCH + _SECOND) for each in sorted(instants)
            )
        if len(found.intervals) > _ENOUGH_INTERVALS:
            break
    return found


@functools.lru_cache(maxsize=4096)
def _changes(zone: ZoneInfo, year: int) -> list[_Change]:
    def offset(time: datetime) -> timedelta:
        return time.astimezone(zone).utcoffset() or timedelta(0)

    def change_on(day: datetime) -> _Change:
        minute = bisect.bisect(range(1440), False, key=lambda n: offset(day + n * _MINUTE) != old)
        at = day + minute * _MINUTE
        return _Change(at, *((at + each).replace(tzinfo=None) for each in (old, offset(at))))

    changes, day = [], datetime(year, 1, 1, tzinfo=UTC)
    while day.year == year:
        if (old := offset(day)) != offset(day + _DAY):
            changes.append(change_on(day))
        day += _DAY
    return changes


def _misread(change: _Change, line: str, is_fixed: bool) -> tuple[datetime, datetime] | None:
    """The whole hours of wall time in which the server would get this line wrong."""
    first, last = sorted((change.before, change.after))
    span = first.replace(minute=0) - _HOUR, last.replace(minute=0) + _HOUR
    is_east = change.before > change.at.replace(tzinfo=None)
    if last - first != _HOUR or first.minute:  # The server assumes whole-hour changes.
        at_risk = span
    elif change.after < change.before:  # East of UTC, the hour before is wrong too.
        at_risk = (span[0] if is_east else first if is_fixed else last), last
    elif not (first.hour or is_east or line.endswith("*")):
        # The server gives a day that has no midnight the weekday of the day before.
        at_risk, span = (first - _DAY, first + _DAY), (first, first + _DAY)
    else:
        at_risk = (first if is_fixed else last), last
    return span if any(_matches(line, *at_risk)) else None


def _matches(line: str, first: datetime, end: datetime) -> Iterator[datetime]:
    return itertools.takewhile(lambda wall: wall < end, CronSim(line, first - _SECOND))


def _instants(wall: datetime, zone: ZoneInfo, change: _Change, is_fixed: bool) -> list[datetime]:
    if change.before <= wall < change.after:
        return [change.at] if is_fixed else []
    return [wall.replace(tzinfo=zone, fold=n).astimezone(UTC) for n in range(1 if is_fixed else 2)]


def _second_0_of(first: datetime, end: datetime) -> Iterator[ScheduleCalendarSpec]:
    hours = (first + n * _HOUR for n in range((end - first) // _HOUR))
    for day, its_hours in itertools.groupby(hours, datetime.date):
        yield ScheduleCalendarSpec(
            minute=[ScheduleRange(0, 59)],
            hour=[ScheduleRange(each.hour) for each in its_hours],
            day_of_month=[ScheduleRange(day.day)],
            month=[ScheduleRange(day.month)],
            year=[ScheduleRange(day.year)],
        )
