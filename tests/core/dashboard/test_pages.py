"""What the pages say and do, through Flask's test client."""

import asyncio
import html
import re
import uuid
from datetime import UTC, timedelta
from urllib.parse import urljoin

import pytest
from sqlalchemy import create_engine
from temporalio import client as sdk
from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

import tenuto
from scripts.processes import free_port, wait_until
from scripts.proxy import Proxy
from tenuto._dashboard import looks
from tenuto._features.jobs.names import LOST_WORKER
from tenuto._inspection import sweeps
from tenuto._inspection.causes import in_general
from tenuto._inspection.kinds import kinds_of
from tenuto._inspection.selection import Selection
from tests.core.dashboard import desk, sites
from tests.helpers import command


class Desk:
    def __init__(self, **settings):
        app = sites.for_flask(**settings)
        self.temporal, self.browser = app.extensions["tenuto"], app.test_client()
        self.client = self.temporal.client
        self.browser.set_cookie("user", "ada")
        self.browser.get("/ops/outbox")

    def page(self, name="", **query):
        return _text(self.browser.get(f"/ops/{name}", query_string=query))

    def until(self, words, name="", **query):
        def text():
            return self.page(name, **query)

        return wait_until(lambda: words in (found := text()) and found, text)

    def post(self, name, form, **query):
        token = self.browser.get_cookie("tenuto_token", path="/ops").value
        said = self.browser.post(
            f"/ops/{name}", data=form | {"tenuto_token": token}, query_string=query
        )
        return self.browser.get(urljoin("/ops/", said.location)) if said.location else said

    def act(self, name, form, **query):
        return _text(self.post(name, form, **query))

    def ticks(self, **query):
        found = self.browser.get("/ops/work", query_string=query).text
        return [*map(html.unescape, re.findall('name="chosen" value="([^"]+)"', found))]


def _text(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr(looks, "_SHORTEST_REST", 0)
    monkeypatch.setattr(looks, "_RESTS_TO_A_LOOK", 0)


@pytest.fixture
def idle(server):
    return Desk(address=server.address, task_queue=uuid.uuid4().hex)


@pytest.fixture
def busy(idle):
    with idle.temporal.worker():
        yield idle


def fail(own, key, count, first=1):
    desk.broken.add(key)
    for number in range(first, first + count):
        own.client.enqueue(desk.charge.with_options(id=f"{key}-{number}"), key, number)
    own.until(f"{count} job{'s' * (count > 1)} failed")


def test_failures_are_counted_exactly_and_retried_with_one_summary(busy, id):
    fail(busy, id, 63)
    ticked = busy.ticks(status="Failed")
    assert len(ticked) == 50
    desk.broken.remove(id)
    said = busy.post("work", {"action": "retry", "chosen": ticked, "sure": "yes"}, status="Failed")
    assert re.findall(r'class="banner note[^>]+>([^<]+)', said.text) == ["Retried 50 runs."]
    assert "Nothing needs attention" not in busy.until("13 jobs failed")
    assert len(busy.ticks(status="Failed")) == 13


def test_a_retried_job_is_one_row_with_its_present_state(busy, id):
    fail(busy, id, 1)
    busy.until("Failed KeyError: 'vat'", "work", q=id)
    [ticked] = busy.ticks(q=id)
    desk.broken.remove(id)
    form = {"action": "retry", "run": ticked.split()[0], "sure": "yes"}
    assert busy.post("run", form, id=f"{id}-1", run=form["run"]).request.args.keys() == {"id"}
    assert busy.until("charge Finished", "work", q=id).count(f"{id}-1") == 1
    assert busy.ticks(q=id) == []
    assert "has been run again since" in busy.act("run", form, id=f"{id}-1")


def test_all_that_match_go_in_slices_and_what_fails_again_is_not_repeated(busy, id, monkeypatch):
    monkeypatch.setattr(sweeps, "_RUNS_AT_A_TIME", 3)
    monkeypatch.setattr(sweeps, "_SLICE_SECONDS", 0)
    fail(busy, id, 8)
    form, slices = {"all": "retry", "sure": "yes"}, 0
    while "data-go-on" in (said := busy.post("work", form, status="Failed")).text:
        fields = re.findall('type="hidden" name="([^"]+)" value="([^"]*)"', said.text)
        form, slices = dict(fields), slices + 1
        busy.until("8 jobs failed")
    assert (slices, "Retried 8 runs." in said.text) == (2, True)


def test_the_list_says_what_each_waits_for(busy, id):
    def enqueue(name, job):
        return busy.client.enqueue(job.with_options(id=f"{id}-{name}"))

    busy.client.start_workflow(desk.Holder.run, id, id=f"holder-{id}")
    busy.until("Its turn has come", "run", id=f"holder-{id}")
    enqueue("first", desk.send_text).result()
    enqueue("limited", desk.send_text)
    enqueue("later", desk.send_newsletter.with_options(start_delay="2h"))
    enqueue("line", desk.send_newsletter.with_options(semaphore=tenuto.Semaphore(id)))
    enqueue("refused", desk.refuse)
    for name, words in {
        "limited": "Waiting It waits for its turn under its rate limit.",
        "later": "Scheduled It is due at",
        "line": "Waiting It waits for its turn, since only a few",
        "refused": "Refused That is more than was paid.",
    }.items():
        busy.until(words, "work", q=f"{id}-{name}")
    assert "Nothing matches" in busy.page("work", status="Failed", q=id)


def test_a_workflow_that_cant_go_on_is_refused_before_the_confirmation(busy, id):
    desk.broken.add(id)
    busy.client.start_workflow(desk.Undone.run, id, id=id)
    busy.until("1 workflow failed")
    said = busy.act("work", {"action": "retry", "chosen": busy.ticks(q=id)}, q=id)
    assert ("a saga has undone" in said, "Are you sure" in said) == (True, False)
    assert "What you can do Discard Erase" in busy.page("run", id=id)
    busy.act("run", {"action": "discard", "sure": "yes"}, id=id)
    assert "Discarded KeyError" in busy.page("work", q=id)
    wait_until(lambda: "workflow failed" not in busy.page())


def test_a_failing_step_and_its_stopped_worker_are_both_shown_at_once(idle, id):
    desk.broken.add(id)
    with idle.temporal.worker():
        idle.client.enqueue(desk.ask_the_bank, id)
        wait_until(
            lambda: "Workers 1" in (t := idle.page()) and "The bank is closed" in t, idle.page
        )
    both = ("No worker serves the queue", "Workers 0", "The bank is closed")
    wait_until(lambda: all(each in idle.page() for each in both), idle.page, seconds=30)


def test_a_semaphores_waiter_with_no_worker_has_its_true_reason(idle, id):
    with idle.temporal.worker():
        idle.client.start_workflow(desk.Holder.run, id, id=f"holder-{id}")
        idle.until("Its turn has come", "run", id=f"holder-{id}")
        idle.client.start_workflow(desk.Holder.run, id, id=id)
        idle.until("Wait for its turn", "run", id=id)
    text = idle.page("run", id=id)
    assert "It waits for its turn" in text
    assert not re.search(r"waits until|tenuto\.\w|[ap]\.m\.", text)


def test_a_form_refuses_what_could_mean_two_things(busy, id):
    busy.client.start_workflow(desk.Holder.run, id, id=id)

    def postpone(by, extras):
        form = {"action": "update", "name": "postpone", "arg.by": by, "arg.extras": extras}
        return busy.act("run", form, id=id)

    for by in ("01:30", "5"):
        assert "Write it as in 90 s, 1 h 30 min or 3 days." in postpone(by, "")
    assert "Write each line as name = value." in postpone("90 s", "a: 3")
    assert 'Its answer { "seconds": 5400.0, "extras": { "a": 3 } }' in postpone("1h 30m", "a = 3")


def test_a_schedule_is_in_words_and_in_trouble_only_while_that_lasts(busy, id):
    handle = busy.client.set_schedule(id, desk.Holder.run, id, cron="30 2 * * *")
    assert f"{id} At 02:30 every day (UTC)" in busy.until(id, "schedules")
    own = busy.client.sdk.get_schedule_handle(handle.id)
    for _ in range(2):
        busy.client.run(own.trigger(overlap=sdk.ScheduleOverlapPolicy.SKIP))
    wait_until(lambda: busy.client.run(own.describe()).info.num_actions_skipped_overlap)
    wait_until(lambda: "Checked at" in (t := busy.page()) and "not been examined" not in t)
    assert id not in busy.page()
    busy.act("schedules", {"id": handle.id, "action": "pause"})
    busy.until(f"{handle.id} Paused it. ada", "schedules")

    def update(old):
        old.description.schedule.state.paused = False
        old.description.schedule.spec = sdk.ScheduleSpec(
            intervals=[sdk.ScheduleIntervalSpec(timedelta(seconds=1))]
        )
        return sdk.ScheduleUpdate(old.description.schedule)

    busy.client.run(own.update(update))
    busy.until("is skipping runs, since an earlier one has not ended.")
    busy.client.run(own.delete())


def test_the_overview_says_what_it_has_not_seen(busy, id, monkeypatch):
    monkeypatch.setattr("tenuto._inspection.overview._MOST_LOOKED_AT", 2)
    for _ in range(3):
        busy.client.enqueue(desk.send_newsletter.with_options(start_delay="1h"))
    assert "Nothing needs attention" not in busy.until("2 of 3 open runs were examined.")


def test_the_oldest_of_a_long_backlog_is_found(idle, monkeypatch):
    monkeypatch.setattr("tenuto._inspection.kinds._MOST_EXAMINED", 10)
    first = idle.client.enqueue(desk.send_newsletter).describe().raw_description
    for _ in range(24):
        idle.client.enqueue(desk.send_newsletter)
    idle.until("send_newsletter about 25 about 0", "jobs")
    kinds = idle.client.run(kinds_of(Selection(idle.temporal._application)))
    [since] = [each.waits_since for each in kinds if each.open]
    assert since == first.pending_workflow_task.scheduled_time.ToDatetime(UTC)


def test_many_viewers_share_one_look(server, monkeypatch):
    async def count(call):
        calls.append(call.name)
        return await call.forward()

    calls = []
    monkeypatch.setattr(looks, "_SHORTEST_REST", 600)
    with Proxy(server.address, count) as proxy:
        own = Desk(address=proxy.address, task_queue=uuid.uuid4().hex)
        wait_until(lambda: "not been examined" not in own.page())
        calls.clear()
        assert all("No worker serves" in own.page() for _ in range(10))
        assert calls == []


def test_an_outage_and_a_damaged_link_are_explained(idle):
    assert "The link to this page is damaged" in idle.page("work", page="a")
    assert "Nothing has this id" in idle.page("run", id="absent")
    down = Desk(address=f"127.0.0.1:{free_port()}")
    for name in ("", "jobs", "work", "schedules", "run"):
        assert "is unavailable" in down.page(name, id="any")
    assert "is unavailable" in down.act("jobs", {"action": "pause", "name": "charge"})


def test_jobs_that_are_not_kept_are_found_behind_those_that_were_dealt_with(
    server, id, monkeypatch
):
    monkeypatch.setattr("tenuto._inspection.overview._MOST_FAILED", 2)
    own = Desk(address=server.address, task_queue=id, keep_failed_jobs=0)
    desk.broken.add(id)
    with own.temporal.worker():
        for number in (1, 2, 3):
            own.client.enqueue(desk.charge, id, number)
        wait_until(lambda: len(own.ticks(status="Failed", type="job:charge", q="charge")) == 3)
        latest = own.ticks(status="Failed", type="job:charge", q="charge")[:2]
        own.act("work", {"action": "discard", "chosen": latest, "sure": "yes"})
        own.until("1 run failed in the last week")
    assert "This app doesn't keep failed jobs" in own.page("jobs")


def test_what_a_retired_key_has_encrypted_hides_nothing_else(server, id):
    old = Desk(address=server.address, task_queue=id, encryption_keys={"retired": "A" * 43 + "="})
    with old.temporal.worker():
        fail(old, id, 2)
    old.act("run", {"action": "discard", "sure": "yes"}, id=f"{id}-2")
    new = Desk(address=server.address, task_queue=id)
    assert "Erase" in new.until("This entry can't be read", "run", id=f"{id}-2")
    new.until(f"{id}-1 Job charge Failed", "work", q=id)
    assert "Discarded 1 run." in new.act("work", {"all": "discard", "sure": "yes"}, status="Failed")


def test_a_database_that_is_down_spares_a_runs_page(server, id, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/absent/db")
    own = Desk(address=server.address, task_queue=id, database=engine)
    own.client.enqueue(desk.send_newsletter.with_options(id=id))
    assert "Terminate" in own.until("The outbox can't be read", "run", id=id)
    assert "The outbox can't be read" in own.act("outbox", {"action": "retry", "id": "1"})


def test_the_log_has_what_has_changed_and_names_no_customer(idle):
    with tenuto.bind_context(tenant="acme"):
        idle.client.enqueue(desk.send_newsletter)
    within = {"context.tenant": "acme"}
    assert "Pause" not in idle.until("send_newsletter 1 0", "jobs", **within)
    idle.act("work", {"all": "terminate", "sure": "yes", "next": "="}, **within)
    assert "acme" not in idle.until("Terminated 1 run, chosen by tenant. ada", "log")


def test_the_whole_log_has_what_was_done_on_every_page(idle, id):
    idle.client.enqueue(desk.send_newsletter.with_options(id=id))
    idle.act("run", {"action": "terminate", "sure": "yes"}, id=id)
    idle.act("jobs", {"action": "pause", "name": "charge"})
    idle.until("The whole log", "jobs")
    [link] = re.findall('href="./([^"]+)">The whole log', idle.browser.get("/ops/jobs").text)
    for entry in (f"{id} Terminated it.", "charge Paused it."):
        wait_until(lambda entry=entry: entry in _text(idle.browser.get(f"/ops/{link}")))


def test_a_paused_job_that_no_worker_has_held_yet_is_shown_as_paused(busy, id):
    busy.client.enqueue(desk.send_text).result()
    busy.client.enqueue(desk.send_text.with_options(id=id))
    busy.until("under its rate limit", "work", q=id)
    busy.act("jobs", {"action": "pause", "name": "send_text"})
    assert "Paused Its step send_text is paused." in busy.page("work", q=id)
    assert "Its step send_text is paused." in busy.page("run", id=id)


def test_a_run_that_is_cleaning_up_is_shown_as_asked_to_stop(busy, id):
    busy.client.start_workflow(desk.SlowToStop.run, id=id)
    busy.until("It is running", "run", id=id)
    said = busy.act("run", {"action": "cancel", "sure": "yes"}, id=id)
    assert "It has been asked to stop, and has not ended yet." in said
    busy.until("SlowToStop Asked to stop", "work", q=id)


def test_a_lost_worker_is_advice_only_while_its_job_is_open(idle, id):
    idle.client.enqueue(desk.send_newsletter.with_options(id=id))
    idle.client.run(idle.client.sdk.get_workflow_handle(id).signal(LOST_WORKER))
    assert "so terminate it" in idle.until("Its worker has died 1 time", "run", id=id)
    said = idle.act("run", {"action": "terminate", "sure": "yes"}, id=id)
    assert ("Its worker has died" in said, "so terminate it" in said) == (True, False)


def test_a_child_that_outlives_its_parent_is_not_called_unfinished(busy, id):
    busy.client.execute_workflow(desk.Parent.run, id=id)
    assert f"SlowToStop {id}-child Left to run" in busy.page("run", id=id)


def test_what_erasing_cant_reach_is_said_beforehand(idle):
    asked = idle.act("work", {"all": "erase"}, **{"context.tenant": "acme"})
    assert "the app's own tables are out of reach" in asked


def test_another_apps_work_is_marked_and_cant_be_ticked(idle, id):
    idle.client.start_workflow("Foreign", id=id, task_queue="elsewhere")
    idle.until("of another app", "work", q=id)
    assert idle.ticks(q=id) == []


def test_causes_keep_what_tells_them_apart():
    assert in_general("HTTPError: HTTP 402 for order 17") == "HTTPError: HTTP 402 for order …"
    assert in_general("E: Can't pay 'ada', don't retry") == "E: Can't pay …, don't retry"


@workflow.defn(name="job:charge", sandboxed=False)
class JobOfTheFirstRelease:
    @workflow.run
    async def run(self) -> None:
        raise ApplicationError("It kept no failures.")


def test_a_job_that_failed_before_failures_were_kept_needs_attention(idle, id):
    queue = f"{idle.temporal._application.settings.task_queue}@tenuto-jobs"

    async def fail_it():
        sdk = await Client.connect(str(idle.temporal._application.endpoint.address))
        async with Worker(sdk, task_queue=queue, workflows=[JobOfTheFirstRelease]):
            with pytest.raises(WorkflowFailureError):
                await sdk.execute_workflow(JobOfTheFirstRelease.run, id=id, task_queue=queue)

    asyncio.run(fail_it())
    with idle.temporal.worker():
        fail(idle, f"kept-{id}", 1)
        idle.until("1 run failed in the last week")
        assert len(idle.ticks(status="Failed", type="job:charge", q=id)) == 1
        assert "failed in the last week: 1." in command(idle.temporal, "status", status=1)
