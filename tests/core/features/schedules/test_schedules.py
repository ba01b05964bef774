from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from scripts.processes import wait_until
from tests.helpers import command

SOURCE = """
    import tenuto
    from temporalio import workflow
    from temporalio.client import ScheduleOverlapPolicy
    from temporalio.common import RetryPolicy

    @workflow.defn
    class Report:
        @workflow.run
        async def run(self, days: int) -> int:
            return days

    %s
"""


@pytest.fixture
def declaring(make_temporal, package, id):
    def make(*arguments, **settings):
        lines = "; ".join(
            f"tenuto.schedule('{id}-{name}', Report.run, {rest})" for name, rest in arguments
        )
        return make_temporal(
            modules=package({"jobs.py": SOURCE % lines}), **{"task_queue": id} | settings
        )

    return make


def describe(app, id):
    return app.client.run(app.client.sdk.get_schedule_handle(id).describe())


def wait_until_listed(app, *ids):
    async def listed():
        return {each.id async for each in await app.client.sdk.list_schedules()}

    wait_until(lambda: set(ids) <= app.client.run(listed()))


NIGHTLY = (
    "nightly",
    "1, cron='30 2 * * MON-FRI', time_zone='Europe/Paris', "
    "jitter=5, retry_policy=RetryPolicy(maximum_attempts=2)",
)
OFTEN = ("often", "2, every=1, overlap=ScheduleOverlapPolicy.ALLOW_ALL, catchup_window=60")


@pytest.mark.parametrize("keys", [None, {"one": "A" * 43 + "="}])
def test_plan_apply_and_apply_again(declaring, id, keys):
    app = declaring(NIGHTLY, OFTEN, encryption_keys=keys)
    assert (
        command(app, "schedules", "plan")
        == command(app, "schedules", "plan")
        == f"create {id}-nightly\ncreate {id}-often\n"
    )
    assert command(app, "schedules", "apply") == f"created {id}-nightly\ncreated {id}-often\n"
    assert command(app, "schedules", "apply") == "No changes.\n"
    upcoming = [
        time.astimezone(ZoneInfo("Europe/Paris"))
        for time in describe(app, f"{id}-nightly").info.next_action_times
    ]
    assert {(time.hour, time.minute, time.weekday() < 5) for time in upcoming} == {(2, 30, True)}
    with app.worker():
        [run, *_] = wait_until(lambda: describe(app, f"{id}-often").info.recent_actions)
        assert app.client.get_workflow_handle(run.action.workflow_id).result() == 2
    wait_until_listed(app, f"{id}-often")
    assert (
        command(declaring(NIGHTLY, encryption_keys=keys), "schedules", "apply")
        == f"deleted {id}-often\n"
    )


def test_a_pause_stays_and_another_apps_schedules_are_left_alone(declaring, id):
    ours, theirs = (
        declaring(NIGHTLY),
        declaring(("theirs", "1, cron='@daily'"), task_queue=f"{id}-other"),
    )
    for app in (ours, theirs):
        command(app, "schedules", "apply")
    wait_until_listed(ours, f"{id}-nightly", f"{id}-theirs")
    ours.client.run(ours.client.sdk.get_schedule_handle(f"{id}-nightly").pause(note="incident"))
    changed = declaring(("nightly", "7, cron='0 3 * * *', time_zone='Europe/Paris'"))
    assert (
        command(changed, "schedules", "apply")
        == f"updated {id}-nightly (cron, jitter, args, retry_policy)\n"
    )
    assert command(changed, "schedules", "plan") == "No changes.\n"
    described = describe(ours, f"{id}-nightly")
    assert (described.schedule.state.paused, described.schedule.state.note) == (True, "incident")
    assert described.raw_description.memo.fields["tenuto-owner-v1"].data == f'"{id}"'.encode()
    assert "this app did not make" in command(
        declaring(("theirs", "1, every=60")), "schedules", "apply", status=1
    )


def test_a_day_and_a_weekday_mean_either_as_in_cron(declaring, id):
    app = declaring(("either", "1, cron='0 0 13 * 5'"))
    command(app, "schedules", "apply")
    upcoming = describe(app, f"{id}-either").info.next_action_times
    assert all(time.day == 13 or time.weekday() == 4 for time in upcoming)
    assert upcoming[-1] - upcoming[0] < timedelta(days=70)
    assert command(app, "schedules", "plan") == "No changes.\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("1, cron='61 * * * *'", "the cron line '61 * * * *' is wrong: Bad minute"),
        ("1, cron='* * *'", "needs five fields"),
        ("1, cron='0 0 L * *'", "uses L or #"),
        ("1, cron='@daily', time_zone='Europe/Pariss'", "Did you mean 'Europe/Paris'"),
        ("1, cron='@daily', every=5", "needs one of cron and every"),
        ("1, every=0.5", "a second or more"),
        ("'one', every=5", "must be int"),
    ],
)
def test_check_finds_a_bad_declaration(declaring, arguments, message):
    app = declaring(("bad", arguments))
    assert message in command(app, "check", status=1)
    assert message in command(app, "schedules", "apply", status=1)
