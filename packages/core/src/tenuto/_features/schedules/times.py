"""The times at which a schedule is due, worked out with no server."""

import functools
import heapq
import itertools
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from temporalio.api.schedule.v1 import IntervalSpec, ScheduleSpec, StructuredCalendarSpec

from tenuto._features.schedules.clock_changes import EPOCH

_LONGEST_GAP_DAYS = 8 * 366  # From one 29 February to the next.


def times_after(spec: ScheduleSpec, after: datetime) -> Iterator[datetime]:
    zone = ZoneInfo(spec.timezone_name or "UTC")
    intervals = (_interval_after(each, after) for each in spec.interval)
    skipped_in = functools.cache(
        lambda year: [
            each
            for each in spec.exclude_structured_calendar
            if not each.year or year in values_in(each.year)
        ]
    )
    for time in heapq.merge(*intervals, _calendars_after(spec, zone, after)):
        wall = time.astimezone(zone)
        if not any(_has(each, wall) for each in skipped_in(wall.year)):
            yield time


def _has(calendar: StructuredCalendarSpec, wall: datetime) -> bool:
    values = {"month": wall.month, "day_of_month": wall.day, "day_of_week": wall.isoweekday() % 7}
    values |= {"hour": wall.hour, "minute": wall.minute, "second": wall.second}
    return all(value in values_in(getattr(calendar, name)) for name, value in values.items())


def _interval_after(interval: IntervalSpec, after: datetime) -> Iterator[datetime]:
    every, first = interval.interval.ToTimedelta(), EPOCH + interval.phase.ToTimedelta()
    for number in itertools.count((after - first) // every + 1):
        yield first + every * number


def _calendars_after(spec: ScheduleSpec, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """Yield the calendars' times, omitting a skipped wall time and doubling a repeated one."""
    day, empty_days = after.astimezone(zone).date(), 0
    while spec.structured_calendar and empty_days < _LONGEST_GAP_DAYS:
        walls = {
            datetime(day.year, day.month, day.day, hour, minute, second, tzinfo=zone)
            for each in spec.structured_calendar
            if day.month in values_in(each.month)
            and day.day in values_in(each.day_of_month)
            and day.isoweekday() % 7 in values_in(each.day_of_week)
            for hour in values_in(each.hour)
            for minute in values_in(each.minute)
            for second in values_in(each.second)
        }
        times = {wall.replace(fold=fold).astimezone(UTC) for wall in walls for fold in (0, 1)}
        yield from sorted(
            time
            for time in times
            if time > after and time.astimezone(zone).replace(fold=0) in walls
        )
        day, empty_days = day + timedelta(1), 0 if walls else empty_days + 1


def values_in(ranges: Iterable[Any]) -> set[int]:
    return {
        n
        for each in ranges
        for n in range(each.start, max(each.end, each.start) + 1, each.step or 1)
    }
