"""A cron line on the days when the clocks change, as the server reads it."""

from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from temporalio.api.workflowservice import v1 as api

from scripts.processes import wait_until
from tenuto._features.schedules.replacing import set_mark
from tenuto._features.schedules.times import times_after
from tests.helpers import command
from tests.site.flows import Inbox

ZONES = [
    *("Europe/London", "Europe/Paris", "Asia/Beirut", "Australia/Sydney", "Pacific/Chatham"),
    *("America/New_York", "America/Santiago", "Antarctica/Troll"),
]
LINES = [
    *("0 0 * * *", "30 1 * * *", "0 2 * * *", "15 2 * * SUN", "0 2,3 * * *", "45 23 * * *"),
    *("0,30 0-4 * * SUN", "0 */2 * * *", "*/20 1 * * *", "*/30 0-3 * * SUN", "0 22 * * SAT"),
]
START = datetime.now(UTC).replace(second=30) + timedelta(days=1)


def by_the_server(client, id, days=366):
    service, which = client.sdk.workflow_service, {"namespace": "default", "schedule_id": id}
    times, end = [START], START + timedelta(days)
    while True:  # It gives a thousand at most.
        request = api.ListScheduleMatchingTimesRequest(**which, start_time=times[-1], end_time=end)
        if not (page := client.run(service.list_schedule_matching_times(request)).start_time):
            described = service.describe_schedule(api.DescribeScheduleRequest(**which))
            return times[1:], client.run(described).schedule.spec
        times += [each.ToDatetime(UTC) for each in page]


def by_cron(line, zone):
    times = (each.astimezone(UTC) for each in CronSim(line, START.astimezone(ZoneInfo(zone))))
    return sorted(set(takewhile(lambda time: time <= START + timedelta(366), times)))


@pytest.mark.parametrize("zone", ZONES)
def test_a_line_runs_when_debians_cron_would_run_it(make_temporal, id, zone):
    client = make_temporal().client
    for line in LINES:
        handle = client.set_schedule(id, Inbox.run, [], cron=line, time_zone=zone, task_queue=id)
        times, spec = by_the_server(client, id)
        handle.delete()
        minutes = [time.replace(second=0) for time in times]
        expected = by_cron(line, zone)
        assert (line, set(minutes) ^ set(expected), len(minutes)) == (line, set(), len(expected))
        assert [*takewhile(times[-1].__ge__, times_after(spec, START))] == times


def test_apply_mends_one_that_was_set_without_the_changes(make_temporal, id):
    app, line = make_temporal(modules="tests.site.flows"), "0 2 * * *"
    handle = app.client.set_schedule(id, Inbox.run, [], cron=line, time_zone="America/New_York")
    schedule = handle.describe().schedule
    handle.delete()
    schedule.spec.intervals, schedule.spec.skip, schedule.state.paused = [], [], True
    app.client.run(app.client.sdk.create_schedule(id, schedule, memo=set_mark()))
    wait_until(lambda: f"updated {id} (clock changes)" in command(app, "schedules", "apply"))
    assert len(by_the_server(app.client, id)[0]) == len(by_cron(line, "America/New_York"))
    assert handle.describe().schedule.state.paused
    assert command(app, "schedules", "plan") == "No changes.\n"
    handle.delete()
