"""Durations and rates, as people type them."""

import math
import re
from datetime import timedelta
from typing import TypeAlias

Duration: TypeAlias = float | str | timedelta
"""Seconds, a timedelta, or text such as "30s" and "1h 30m"."""

_UNITS = {
    0.001: "ms msec msecs millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86_400: "d day days",
    604_800: "w wk week weeks",
}
_SECONDS_IN = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}
_NUMBER = r"\d+(?:\.\d+)?|\.\d+"
_PART = re.compile(rf"({_NUMBER})\s*([A-Za-z]+)(?:[\s,]|and\b)*")
_RATE = re.compile(rf"({_NUMBER})\s*(?:(?:/|per\b|an?\b)\s*(.+))?")
_LONGEST_TEXT = 100


def as_timedelta(value: object, name: str) -> timedelta:
    """Convert a duration to a timedelta. `name` is for the error message."""
    length = _seconds_in(value) if isinstance(value, str) else value
    if isinstance(length, int | float) and not isinstance(length, bool) and math.isfinite(length):
        try:
            length = timedelta(seconds=length)
        except OverflowError:
            raise ValueError(f"{name} is too long: {length:g} s") from None
    if not isinstance(length, timedelta):
        raise TypeError(
            f'{name} must be a number of seconds, text such as "30s" or "1h 30m", or a timedelta, '
            f"not {value!r}"
        )
    if length < timedelta(0):
        raise ValueError(f"{name} must not be negative")
    return length


def per_second(rate: object, name: str) -> float:
    """A bare number counts for each second, as it does in Celery."""
    if found := _RATE.fullmatch(str(rate).strip()[:_LONGEST_TEXT]):
        count, period = float(found[1]), found[2] or "s"
        if count and (seconds := _seconds_in(f"1{period}" if period.isalpha() else period)):
            return count / seconds
    raise ValueError(f'{name} must be a rate such as "10/s", "100/min" or "5/day", not {rate!r}.')


def _seconds_in(text: str) -> float | None:
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not text or len(text) > _LONGEST_TEXT or _PART.sub("", text):
        return None
    seconds = 0.0
    for number, unit in _PART.findall(text):
        if unit == "M" or unit.lower() not in _SECONDS_IN:  # A capital M may mean months.
            return None
        seconds += float(number) * _SECONDS_IN[unit.lower()]
    return seconds


def in_words(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
