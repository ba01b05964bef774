import asyncio
from contextlib import suppress
from datetime import datetime, timedelta

import grpc
import pytest
from temporalio import workflow
from temporalio.client import ScheduleOverlapPolicy

import tenuto
from scripts.processes import wait_until
from tests.core.features.outbox.outboxes import (
    drain,
    on_each_database,
    rows,
    send_but_die_before_deleting,
)
from tests.helpers import Blocking, command
from tests.site.flows import Inbox

sent = []


@tenuto.activity(start_to_close_timeout=10)
def send(name: str) -> None:
    sent.append((name, tenuto.current_context().get("tenant")))


@tenuto.activity(start_to_close_timeout=10)
def note(time: datetime) -> None:
    sent.append(time.replace(second=0, microsecond=0))


@workflow.defn
class Report:
    @workflow.run
    async def run(self, hours: int) -> None:
        await note.execute(workflow.now())
        await workflow.sleep(timedelta(hours=hours))


tenuto.schedule("declared-in-code", send, "declared", cron="0 0 1 * *")


@pytest.fixture
def temporal_app(make_temporal):
    sent.clear()
    return make_temporal()


def state(client, id):
    found = client.get_schedule_handle(id).describe().schedule
    return found.spec.calendars[0].comment, found.state.paused


@pytest.mark.parametrize("is_async", [False, True])
def test_it_is_safe_to_repeat_keeps_a_pause_and_is_left_alone_by_apply(temporal_app, id, is_async):
    client = Blocking(temporal_app.aclient) if is_async else temporal_app.client
    with temporal_app.worker(), tenuto.bind_context(tenant="acme"):
        for _ in range(2):
            handle = client.set_schedule(id, send, "ada", cron="0 9 * * MON")
        handle.pause()
        client.set_schedule(id, send, "bo", cron="0 8 * * MON", time_zone="Europe/Paris")
        assert state(client, id) == ("0 8 * * MON", True)
        handle.unpause()
        handle.trigger()
        assert wait_until(lambda: sent) == [("bo", "acme")]
    wait_until(lambda: id in [each.id for each in client.list_schedules()])
    assert id not in command(temporal_app, "schedules", "plan")
    for _ in range(2):
        handle.delete()
    with pytest.raises(tenuto.WorkflowNotFoundError):
        handle.describe()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cron": "every monday"}, "^The cron line 'every monday' needs five fields"),
        ({"cron": "61 9 * * *"}, "^The cron line '61 9 . . .' is wrong"),
        ({"cron": "0 0 31 2 *"}, "is wrong"),
        ({"cron": ""}, "needs five fields"),
        ({"cron": "1," * 10**6}, "500 characters"),
        ({"cron": "@daily", "time_zone": "Europe/Pariss"}, "Did you mean 'Europe/Paris'"),
        ({"cron": "@daily", "time_zone": "../../etc/passwd"}, "not a time zone"),
        ({"cron": "@daily", "time_zone": "Europe"}, "not a time zone"),
        ({"cron": None}, "one of cron and every"),
    ],
    ids=range(9),
)
def test_a_form_can_show_what_is_wrong(temporal_app, options, words):
    with pytest.raises(ValueError, match=words):
        temporal_app.client.set_schedule("mine", send, "ada", **options)


def test_a_declared_one_is_never_replaced(temporal_app, make_temporal):
    with pytest.raises(ValueError, match="declared in the code"):
        temporal_app.client.set_schedule("declared-in-code", send, "ada", every=60)
    command(temporal_app, "schedules", "apply")
    other = make_temporal(modules="tests.site.flows").client
    with pytest.raises(tenuto.TenutoError, match="declared in an app's code"):
        other.set_schedule("declared-in-code", Inbox.run, [], every=60)
    other.get_schedule_handle("declared-in-code").delete()


@on_each_database
def test_through_the_outbox_it_goes_with_the_commit_and_in_order(store, no_relay, id):
    with suppress(KeyError), store.transaction() as outbox:
        outbox.set_schedule(f"{id}-undone", Inbox.run, [], cron="@yearly")
        raise KeyError
    with store.transaction() as outbox:
        outbox.get_schedule_handle(id).delete()
        outbox.set_schedule(id, Inbox.run, [], cron="@monthly").pause()
        outbox.set_schedule(id, Inbox.run, [], cron="@yearly")
    send_but_die_before_deleting(store)
    drain(store)
    assert (rows(store), state(store.temporal.client, id)) == ([], ("@yearly", True))
    with store.transaction() as outbox:
        outbox.get_schedule_handle(id).delete()
        outbox.get_schedule_handle(id).unpause()
    drain(store)
    assert rows(store) == [("patch-schedule", "missed")]


def test_a_pause_is_not_lost_to_the_trigger_that_follows_it(temporal_app, id):
    async def pause_and_trigger(id):
        handle = await temporal_app.aclient.set_schedule(id, Report.run, 0, cron="@yearly")
        await handle.pause()
        await handle.trigger()
        is_paused = (await handle.describe()).schedule.state.paused
        await handle.delete()
        return is_paused

    async def many():
        return await asyncio.gather(*(pause_and_trigger(f"{id}-{each}") for each in range(8)))

    assert asyncio.run(many()) == [True] * 8


def test_a_trigger_that_was_accepted_does_not_raise(make_temporal, proxy, id):
    async def refuse_descriptions(call):
        if call.name == "DescribeSchedule":
            await call.abort(grpc.StatusCode.PERMISSION_DENIED, "Not for this key.")
        return await call.forward()

    client = make_temporal(address=proxy.address).client
    handle = client.set_schedule(id, Report.run, 0, cron="@yearly")
    forward, proxy.handle = proxy.handle, refuse_descriptions
    handle.trigger()
    proxy.handle = forward
    wait_until(lambda: handle.describe().info.num_actions == 1)
    handle.delete()


def test_the_kit_fires_both_kinds_at_their_times(temporal_env):
    began = temporal_env.now()
    handle = temporal_env.client.set_schedule(
        "weekly", Report.run, 0, cron="0 9 * * MON", time_zone="Asia/Tokyo"
    )
    temporal_env.advance(timedelta(days=35))
    times = [each for each in sent if isinstance(each, datetime)]
    assert [(each.weekday(), each.hour, each.minute) for each in times] == [(0, 0, 0)] * 5
    assert began < times[0] < times[-1] < temporal_env.now()
    assert ("declared", None) in sent
    assert handle.describe().info.next_action_times[0] == times[-1] + timedelta(days=7)
    sent.clear()
    temporal_env.advance(timedelta(days=40), schedules=False)
    handle.pause()
    temporal_env.advance(timedelta(days=8))
    handle.unpause()
    handle.trigger()
    temporal_env.advance()
    assert sum(isinstance(each, datetime) for each in sent) == 1


@pytest.mark.parametrize(
    ("overlap", "runs"), [("SKIP", 2), ("BUFFER_ONE", 3), ("ALLOW_ALL", 6), ("TERMINATE_OTHER", 6)]
)
def test_the_kit_keeps_the_overlap_policy(temporal_env, overlap, runs):
    now = temporal_env.now()
    temporal_env.advance(timedelta(hours=2) - timedelta(seconds=(now.timestamp() + 60) % 7200))
    policy = ScheduleOverlapPolicy[overlap]
    temporal_env.client.set_schedule("busy", Report.run, 5, every=7200, overlap=policy)
    temporal_env.advance(timedelta(hours=11))
    assert [each.workflow for each in temporal_env.started].count("Report") == runs


def test_a_long_advance_leaves_out_one_that_is_due_too_often(temporal_env, caplog):
    temporal_env.client.set_schedule("often", Report.run, 0, every=1)
    temporal_env.advance(timedelta(hours=1))
    assert "leaves out the schedule 'often'" in caplog.text
    assert not any(isinstance(each, datetime) for each in sent)


def test_a_pause_that_races_a_replacement_is_kept(temporal_app, id):
    client = temporal_app.aclient

    async def race(number):
        handle = await client.set_schedule(f"{id}-{number}", send, "a", cron="0 9 * * *")
        await handle.describe()

        async def pause():
            await asyncio.sleep(number * 0.002)
            await handle.pause()

        await asyncio.gather(pause(), client.set_schedule(handle.id, send, "a", cron="0 8 * * *"))
        found = (await handle.describe()).schedule
        await handle.delete()
        return found.spec.calendars[0].comment, found.state.paused

    assert {asyncio.run(race(number)) for number in range(15)} == {("0 8 * * *", True)}


@pytest.mark.parametrize(
    ("zone", "advice"),
    [
        ("new york", "Did you mean 'America/New_York'"),
        *((each, "Use a name") for each in ("PST", "UTC+2", "GMT+2", "America/San_Diego")),
    ],
)
def test_no_zone_is_suggested_that_means_another_time(temporal_app, zone, advice):
    with pytest.raises(ValueError, match=advice):
        temporal_app.client.set_schedule("mine", send, "ada", cron="@daily", time_zone=zone)


def test_an_interval_takes_no_zone_that_it_would_ignore(temporal_app, id):
    set_schedule = temporal_app.client.set_schedule
    with pytest.raises(ValueError, match="cron line"):
        set_schedule(id, send, "a", every=timedelta(days=3), time_zone="America/New_York")
    set_schedule(id, send, "a", every=1800, time_zone="America/New_York").delete()
