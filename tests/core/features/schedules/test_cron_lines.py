import re

import pytest

from tenuto._features.schedules.cron_lines import parsed_cron


def times_of(line):
    cron = parsed_cron(line)
    weekdays = {day % 7 for day in cron.weekdays}
    return cron.minutes, cron.hours, cron.days, cron.months, weekdays, cron.day_and


@pytest.mark.parametrize(
    ("typed", "plain"),
    {
        "0 9 * * SAT-SUN": "0 9 * * 0,6",
        "0 9 * * fri-mon": "0 9 * * 0,1,5,6",
        "0 9 ? * Monday, Thurs": "0 9 * * 1,4",
        "0 22-4/2 1 Nov-February *": "0 0,2,4,22 1 1,2,11,12 *",
    }.items(),
)
def test_lines_as_people_write_them(typed, plain):
    assert times_of(typed) == times_of(plain)


@pytest.mark.parametrize(
    ("typed", "ending"),
    {
        "0 30 9 ? * MON-FRI": "Write cron='30 9 ? * MON-FRI'.",
        "CRON_TZ=Europe/Paris 0 9 * * *": "Write cron='0 9 * * *', time_zone='Europe/Paris'.",
        "0 9 * * 1 /usr/bin/report --all": "Write cron='0 9 * * 1'.",
        "0 0 9 * * 2": "month weekday.",
        "0 25-2 * * *": "Bad hour.",
    }.items(),
)
def test_an_error_gives_the_line_to_write_unless_that_is_a_guess(typed, ending):
    with pytest.raises(ValueError, match=f"{re.escape(ending)}$"):
        parsed_cron(typed)
