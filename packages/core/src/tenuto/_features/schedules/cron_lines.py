"""Reading a cron line here, so that `check` needs no server and cron's own rules apply."""

import functools
import re
from contextlib import suppress
from datetime import datetime

from cronsim import CronSim, CronSimError

_LONGEST_LINE = 500
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
# Each field's values, and their names.
_FIELDS = (
    (range(60), ""),
    (range(24), ""),
    (range(1, 32), ""),
    (range(1, 13), _MONTHS),
    (range(7), _DAYS),
)


def parsed_cron(line: str) -> CronSim:
    if not isinstance(line, str) or len(line) > _LONGEST_LINE:
        raise ValueError(f"a cron line is text of {_LONGEST_LINE} characters at most.")
    fields = re.sub(r",\s+", ",", _SHORTHANDS.get(line.strip().lower(), line)).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(
            f"the cron line {line!r} needs five fields: minute hour day month weekday."
            + _line_to_write(fields)
        )
    plain = (_plain(field, *kind) for field, kind in zip(fields, _FIELDS, strict=True))
    try:
        cron = CronSim(" ".join(plain), datetime.min)
    except CronSimError as error:
        raise ValueError(f"the cron line {line!r} is wrong: {error}.") from None
    if not all(isinstance(value, int) and value >= 0 for value in (*cron.days, *cron.weekdays)):
        raise ValueError(f"the cron line {line!r} uses L or #, which Temporal doesn't have.")
    return cron


def _plain(field: str, values: range, names: str) -> str:
    """The field with numbers for names, and with no range that wraps around, as FRI-MON does."""

    def number(word: re.Match[str]) -> str:
        named = zip(values, names.split(), strict=False)
        return next((str(value) for value, name in named if name.startswith(word[0])), word[0])

    field = re.sub("[A-Z]{3,}", number, field.upper().replace("?", "*"))
    return re.sub(r"(\d+)-(\d+)(?:/([1-9]\d*))?", functools.partial(_unwrapped, values), field)


def _unwrapped(values: range, found: re.Match[str]) -> str:
    first, last = int(found[1]), int(found[2])
    if not (values.start <= last < first < values.stop):
        return found[0]
    around = [*range(first, values.stop), *range(values.start, last + 1)]
    return ",".join(map(str, around[:: int(found[3] or 1)]))


def _line_to_write(fields: list[str]) -> str:
    """Advice for a line with a zone, with seconds or with a command in it."""
    zone = ""
    if fields and (found := re.fullmatch("(?:CRON_)?TZ=(.+)", fields[0])):
        fields, zone = fields[1:], f", time_zone={found[1]!r}"
    # Quartz counts weekdays from 1, so a number there would be a guess.
    if len(fields) in (6, 7) and re.fullmatch(r"[*?]|[A-Za-z]{3}([-,][A-Za-z]{3})*", fields[5]):
        fields = fields[1:] if fields[0] == "0" else []
    elif len(fields) > 5 and not re.match("[/~a-z]", fields[5]):
        fields = []
    if len(fields) >= 5:
        with suppress(ValueError):
            parsed_cron(line := " ".join(fields[:5]))
            return f" Write cron={line!r}{zone}."
    return ""
