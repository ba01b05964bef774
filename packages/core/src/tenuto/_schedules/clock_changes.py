"""The server matches a cron line against the wall clock, which skips and repeats an hour."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

_STEP = timedelta(minutes=30)


def clock_changes(cron: CronSim, zone: ZoneInfo) -> str | None:
    """What the next year's changes do to the line, as the end of a sentence."""
    if len(cron.hours) == 24:
        return None
    found = [
        f"{'is skipped' if is_gap else 'may run twice'} on {first:%Y-%m-%d}"
        for first, last, is_gap in _changes(zone)
        if next(CronSim(" ".join(cron.parts), first - timedelta(seconds=1)), last) < last
    ]
    if not found:
        return None
    return f"{' and '.join(found)}, when the clocks change in {zone.key}. Choose another hour."


def _changes(zone: ZoneInfo) -> Iterator[tuple[datetime, datetime, bool]]:
    """The wall-clock times that don't exist, or that the server may take twice."""

    def wall(time: datetime) -> datetime:
        return time.astimezone(zone).replace(tzinfo=None)

    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for day in (today + timedelta(days) for days in range(366)):
        if wall(day + timedelta(1)) - wall(day) != timedelta(1):
            for time in (day + _STEP * steps for steps in range(48)):
                expected, real = wall(time) + _STEP, wall(time + _STEP)
                if real > expected:
                    yield expected, real, True
                elif real < expected:
                    # East of UTC, it runs a line of the hour before again in the repeated hour.
                    is_east = expected > (time + _STEP).replace(tzinfo=None)
                    yield real - (expected - real) * is_east, expected, False
