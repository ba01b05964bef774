"""Reading the values of the commands' flags."""

import re
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import timedelta

from pydantic import ByteSize, TypeAdapter

from tenuto._base.durations import as_timedelta


def positive(text: str) -> int:
    if not re.fullmatch(r"[0-9]+", text) or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def duration(text: str) -> timedelta:
    try:
        return as_timedelta(text, "it")
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{text!r} is not a duration, such as 30s or 5m") from None


def size(text: str) -> int:
    with suppress(ValueError):
        if (
            count := TypeAdapter(ByteSize).validate_python(re.sub(r"(?i)(?<=i)$", "B", text))
        ) >= 10**6:
            return int(count)
    raise ArgumentTypeError(f"{text!r} is not a size of 1MB or more, such as 512MB or 2GiB")
