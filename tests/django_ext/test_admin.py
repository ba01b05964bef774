import html
import io
import re
import uuid
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.admin.utils import quote
from django.contrib.auth.models import Permission, User
from django.core.management import call_command
from django.test import Client
from django.urls import reverse
from temporalio import client as sdk

from scripts.processes import free_port, wait_until
from tenuto._features.outbox.quick_send import finish_sending
from tests.site.flows import Inbox
from tests.site.store.models import Order

OVERVIEW, JOBS, LIST, OUTBOX, SCHEDULES = (
    f"/admin/tenuto/{name}/"
    for name in ("overview", "job", "workflow", "outboxrequest", "schedule")
)
HOSTILE = "<script>alert(1)</script>' OR WorkflowId != '\"\\/?#_2F"
FLOWS = {"MODULES": "tests.site.flows"}


@pytest.fixture(autouse=True)
def _flows(configure):
    configure(**FLOWS)


def staff(*permissions, **options):
    user = User.objects.create(
        username=uuid.uuid4().hex, is_staff=True, is_superuser=not permissions
    )
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    browser = Client(**options)
    browser.force_login(user)
    return browser


def page(browser, url, **query):
    response = browser.get(url, query)
    assert response.status_code == 200
    assert "<script>alert" not in response.text
    return html.unescape(response.text)


def act(browser, url, **form):
    return html.unescape(browser.post(url, form, follow=True).text)


def url_of(id):
    return reverse("admin:tenuto_workflow_change", args=[quote(id)])


def test_the_list_pages_filters_and_searches(temporal, id):
    handles = [temporal.client.start_workflow(Inbox.run, [], id=f"{id}-{n:02}") for n in range(52)]
    handles[0].terminate()
    browser = staff()

    def found(text):
        return set(re.findall(f">{id}-(\\d+)</a>", text))

    wait_until(lambda: found(page(browser, LIST, q=id, status="Terminated")) == {"00"})
    wait_until(
        lambda: temporal.client.count_workflows(f"WorkflowId STARTS_WITH '{id}'").count == 52
    )
    first = page(browser, LIST, q=id, type="Inbox")
    second = html.unescape(browser.get(re.search('href="([^"]+)">Next page', first)[1]).text)
    assert (len(found(first)), len(found(first) | found(second))) == (50, 52)
    back = html.unescape(browser.get(re.search('href="([^"]+)">Previous', second)[1]).text)
    assert found(back) == found(first)
    assert found(page(browser, LIST, q=id, type="Other' OR WorkflowType = 'Inbox")) == set()
    assert "banner bad" in page(browser, LIST, page="not a token")


def test_hostile_ids_and_payloads_stay_text(temporal, worker, id):
    hostile = f"{id}{HOSTILE}"
    handle = temporal.client.start_workflow(Inbox.run, [HOSTILE], id=hostile)
    temporal.client.start_workflow(Inbox.run, [], id=f"{id}-innocent")
    browser = staff()
    listing = wait_until(
        lambda: (text := page(browser, LIST, q=hostile)) and f">{hostile}</a>" in text and text
    )
    assert "innocent" not in listing
    assert "alert(1)" in page(browser, url_of(hostile))
    assert "Sent “Do”" in act(
        browser, url_of(hostile), action="signal", name="do", arguments='"finish"'
    )
    assert handle.result() == [HOSTILE]
    assert "<h2>Result</h2>" in page(browser, url_of(hostile))
    assert LogEntry.objects.get(object_id=hostile).get_admin_url() == url_of(hostile)


def test_actions_are_checked_and_logged(temporal, worker, id):
    browser = staff()
    for each in (id, f"{id}-2"):
        temporal.client.start_workflow(Inbox.run, [], id=each)
    assert "argument 1 must be str" in act(
        browser, url_of(id), action="signal", name="hear", arguments="7"
    )
    assert "must be JSON" in act(
        browser, url_of(id), action="signal", name="hear", arguments="seven"
    )
    assert "Its answer</h2><pre>{}" in act(browser, url_of(id), action="query", name="context")
    assert "Yes, terminate" in act(browser, url_of(id), action="terminate")
    assert "terminated: By " in act(browser, url_of(id), action="terminate", sure="on")
    assert "Yes, cancel" in act(browser, url_of(f"{id}-2"), action="cancel")
    act(browser, url_of(f"{id}-2"), action="cancel", sure="on")
    wait_until(lambda: ">Cancelled<" in page(browser, url_of(f"{id}-2")))
    logged = LogEntry.objects.filter(object_id__startswith=id).order_by("pk")
    assert [entry.change_message for entry in logged] == [
        "Asked “Context”.",
        "Terminated it.",
        "Cancelled it.",
    ]
    assert "Terminated it." in page(staff(), url_of(id).replace("/change/", "/history/"))


def test_viewing_and_acting_are_separate_and_acting_needs_csrf(temporal, id):
    handle = temporal.client.start_workflow(Inbox.run, [], id=id)
    row = f"/admin/store/order/{Order.objects.create(reference=id).pk}/change/"
    outsider, viewer = (
        staff("view_order"),
        staff("view_order", "view_workflow", "view_schedule", "view_outboxrequest"),
    )
    form = {"action": "terminate", "sure": "on"}
    for url in (OVERVIEW, JOBS, LIST, OUTBOX, SCHEDULES, url_of(id)):
        assert Client().get(url).status_code == 302
        assert [
            outsider.get(url).status_code,
            viewer.get(url).status_code,
            viewer.post(url, form).status_code,
        ] == [403, 200, 403]
    assert "Terminate" not in page(viewer, url_of(id))
    assert (url_of(id) in page(outsider, row), url_of(id) in page(viewer, row)) == (False, True)
    assert staff(enforce_csrf_checks=True).post(url_of(id), form).status_code == 403
    staff().get(url_of(id), form)
    assert handle.describe().close_time is None
    act(staff("change_workflow"), url_of(id), **form)
    assert handle.describe().close_time
    erase = {"action": "erase", "sure": "on"}
    assert "You may not erase" in act(staff("change_workflow"), url_of(id), **erase)
    assert "Erased “" in act(staff("change_workflow", "delete_workflow"), url_of(id), **erase)


def test_with_temporal_down_the_pages_say_so_and_the_rest_works(configure, id):
    configure(ADDRESS=f"127.0.0.1:{free_port()}")
    browser, row = staff(), f"/admin/store/order/{Order.objects.create(reference=id).pk}/change/"
    for url in (OVERVIEW, LIST, SCHEDULES, url_of(id), row):
        assert "is unavailable" in page(browser, url)
    assert "is unavailable" in act(browser, url_of(id), action="cancel", sure="on")
    assert all(
        "unavailable" not in page(browser, url)
        for url in ("/admin/", OUTBOX, "/admin/store/order/add/")
    )
    assert browser.post(row, {"reference": "changed"}).status_code == 302


def test_a_payload_that_cant_be_decrypted(configure, temporal, id):
    configure(**FLOWS, ENCRYPTION_KEYS={"retired": "A" * 43 + "="})
    temporal.client.start_workflow(Inbox.run, [], id=id).signal(Inbox.hear, "a")
    configure(**FLOWS)
    text = page(staff(), url_of(id))
    assert "encrypted with the key 'retired'" in text
    assert "Message</span> hear" in text


def test_a_history_of_10000_events_opens(configure, temporal, package, id):
    source = """
        import asyncio
        from temporalio import workflow
        @workflow.defn
        class Long:
            @workflow.run
            async def run(self) -> None:
                for _ in range(10):
                    await asyncio.gather(*(workflow.sleep(0.001) for _ in range(500)))
    """
    configure(MODULES=package({"long.py": source}))
    with temporal.worker():
        temporal.client.execute_workflow("Long", id=id, timeout=120)
    assert temporal.client.get_workflow_handle(id).describe().history_length > 10_000
    assert "4,700 earlier steps are left out" in page(staff(), url_of(id))


def test_the_outbox_page_retries(temporal, id):
    temporal.outbox().get_workflow_handle(id).signal("hear", "early")
    browser = staff()
    text = wait_until(
        lambda: (
            "No workflow has its id" in (text := page(browser, OUTBOX)).partition(id)[2] and text
        )
    )
    handle = temporal.client.start_workflow(Inbox.run, [], id=id)
    assert "will be sent again" in act(
        browser,
        OUTBOX,
        action="retry",
        id=re.search('name="id" value="(\\d+)"', text.partition(id)[2])[1],
    )
    call_command("temporal", "outbox", "relay", "--once", stdout=io.StringIO())
    assert "early" in str(handle.fetch_history().events[-1])


def test_the_outbox_page_moves_a_request_from_a_mistyped_namespace(temporal, configure, id):
    configure(NAMESPACE="defualt")
    temporal.outbox().start_workflow("Idle", id=id, task_queue=id)
    finish_sending()
    configure()
    browser = staff()
    row = page(browser, OUTBOX).partition(id)[2]
    assert "It is for the namespace “defualt”" in row
    form = {"action": "retry", "id": re.search('name="id" value="(\\d+)"', row)[1]}
    assert "Yes, move" in act(browser, OUTBOX, **form)
    assert "Moved 1 request here." in act(browser, OUTBOX, **form, sure="on")
    call_command("temporal", "outbox", "relay", "--once", stdout=io.StringIO())
    assert temporal.client.get_workflow_handle(id).describe().workflow_type == "Idle"


def test_schedules_pause_and_run_now(temporal, id):
    client, browser = temporal.client, staff()
    action = sdk.ScheduleActionStartWorkflow("Idle", id=id, task_queue=id)
    spec = sdk.ScheduleSpec(intervals=[sdk.ScheduleIntervalSpec(timedelta(days=9))])
    handle = client.run(client.sdk.create_schedule(id, sdk.Schedule(action, spec)))
    wait_until(lambda: id in page(browser, SCHEDULES))
    assert ">Paused<" in act(browser, SCHEDULES, id=id, action="pause")
    assert "Ran it now" in (text := act(browser, SCHEDULES, id=id, action="run"))
    assert f"/workflow/{id}-20" in text
    assert "its last run is still open" in act(browser, SCHEDULES, id=id, action="run")
    assert client.run(handle.describe()).info.num_actions == 1
    assert f"{id}</td><td>Paused it." in page(browser, SCHEDULES)
    act(browser, SCHEDULES, id=id, action="resume")
    assert not client.run(handle.describe()).schedule.state.paused
    client.run(handle.delete())


def test_dumpdata_works():
    dumped = io.StringIO()
    call_command("dumpdata", stdout=dumped)
    assert "view_workflow" in dumped.getvalue()
