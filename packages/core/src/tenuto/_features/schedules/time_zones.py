"""A schedule's time zone."""

from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        meant = _misspelling_of(name[:100])
        advice = f"Did you mean {meant!r}?" if meant else "Use a name such as 'Europe/Paris'."
        raise ValueError(f"{name[:100]!r} is not a time zone. {advice}") from None


def is_like_utc(zone: ZoneInfo, period: timedelta = timedelta.max) -> bool:
    """Whether what repeats with that period falls on the same instants there as in UTC."""
    months = (datetime.now(UTC) + timedelta(days) for days in range(0, 366, 28))
    offsets = (abs(each.astimezone(zone).utcoffset() or timedelta(0)) for each in months)
    return not any(each % period for each in offsets)


def _misspelling_of(name: str) -> str | None:
    """The zone that the name misspells. Abbreviations are left out: a similar one is hours away."""
    region, _, place = name.casefold().replace(" ", "_").rpartition("/")
    zones = {
        each.casefold().rpartition("/")[2]: each
        for each in sorted(available_timezones(), reverse=True)
        if each == "UTC" or ("/" in each and not each.startswith("Etc/"))
        if each.casefold().startswith(region)
    }
    return next((zones[each] for each in get_close_matches(place, zones, 1, cutoff=0.85)), None)
