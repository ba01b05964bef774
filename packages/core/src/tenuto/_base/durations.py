"""Durations, which are given as seconds or as a timedelta."""

import math
from datetime import timedelta
from typing import TypeAlias

Duration: TypeAlias = float | timedelta


def as_timedelta(value: object, name: str) -> timedelta:
    """Convert seconds or a timedelta to a timedelta. `name` is for the error message."""
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        try:
            value = timedelta(seconds=value)
        except OverflowError:
            raise ValueError(f"{name} is too long: {value:g} s") from None
    if not isinstance(value, timedelta):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {value!r}")
    if value < timedelta(0):
        raise ValueError(f"{name} must not be negative")
    return value


def in_words(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"
