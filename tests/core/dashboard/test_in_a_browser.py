"""The runbook's incidents, mended with the dashboard alone, in each framework behind a proxy."""

import re
import sys
import threading
import uuid
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tenuto
from scripts.processes import Process, free_port, wait_until
from tests.browsing import follow, look, reload_until
from tests.core.dashboard import desk
from tests.core.dashboard.sites import PREFIX, Gateway
from tests.helpers import beside_the_browser

pytestmark = pytest.mark.once
HOSTILE = "<img src=x onerror=alert(1)>\"'/?#&%2F"


class Site:
    def __init__(self, framework, url, temporal):
        self.framework, self.url, self.temporal = framework, url, temporal

    def open(self, page, name):
        of_django = {"": "overview", "jobs": "job", "work": "workflow", "schedules": "schedule"}
        page.goto(self.url + (f"tenuto/{of_django[name]}/" if self.framework == "django" else name))

    def call(self, work, tenant="acme"):
        def in_its_context():
            with tenuto.bind_context(tenant=tenant):
                return work(self.temporal.client)

        return beside_the_browser(in_its_context)

    def look(self, page, name):
        look(page, f"{self.framework}-{name}")


@pytest.fixture(scope="module", params=["django", "fastapi", "flask"])
def site(request, server, make_temporal, tmp_path_factory):
    framework, port, queue = request.param, free_port(), uuid.uuid4().hex[:8]
    app = f"tests.core.dashboard.sites:for_{framework}"
    command = ("gunicorn", f"--bind=127.0.0.1:{port}", "--threads=4", f"{app}()")
    if framework == "fastapi":
        command = ("uvicorn", f"--port={port}", "--factory", app)
    with Gateway(port) as gateway:
        threading.Thread(target=gateway.serve_forever).start()
        env = {"TEMPORAL_ADDRESS": server.address, "TEMPORAL_TASK_QUEUE": queue}
        env |= {"ORIGIN": gateway.url, "PYTHONPATH": str(Path(__file__).parents[3])}
        temporal = make_temporal(**desk.SETTINGS, task_queue=queue)
        web = Process(sys.executable, "-m", *command, cwd=tmp_path_factory.mktemp("site"), env=env)
        try:
            with web, temporal.worker():
                web.wait_for_port(port)
                yield Site(framework, f"{gateway.url}{PREFIX}/ops/", temporal)
        finally:
            gateway.shutdown()


@pytest.fixture(autouse=True)
def _signed_in_and_faultless(site, page):
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    page.on("response", lambda r: r.status < 400 or "favicon" in r.url or faults.append(r.url))
    page.context.add_cookies([{"name": "user", "value": "ada", "url": site.url}])
    if site.framework == "django":
        page.goto(site.url)
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill("ada")
        follow(page, "Log in", "button")
    yield
    assert faults == []


def row(page, text, table=".rows"):
    return page.locator(f"{table} tr").filter(has_text=text).first


def press(page, control):
    """With the keyboard alone."""
    for _ in range(100):
        page.keyboard.press("Tab")
        if control.evaluate("control => control === document.activeElement"):
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    raise AssertionError("Tab never reaches it")


def test_a_supplier_is_down_and_a_deploy_fails_jobs(site, page, id):
    site.open(page, "")
    expect(
        page.get_by_text(re.compile("Nothing needs attention|No trouble was found"))
    ).to_be_visible()
    site.look(page, "overview-well")
    desk.broken.add(id)
    site.call(lambda client: [client.enqueue(desk.charge, id, number) for number in range(20)])
    expect(page.get_by_text("20 jobs failed")).to_be_visible()  # With no reload.
    site.look(page, "overview-failed")
    follow(page, "See the causes")
    expect(row(page, "KeyError: 'vat'")).to_contain_text("16")
    expect(row(page, "LookupError: There is no order …")).to_contain_text("4")
    press(page, page.get_by_role("button", name="Pause charge"))
    expect(row(page, "charge", ".kinds")).to_contain_text("Paused")

    desk.broken.remove(id)
    press(page, row(page, "KeyError").get_by_role("button", name="Retry all"))
    expect(page.get_by_text("Retried 16 runs.")).to_be_visible()
    expect(row(page, "charge", ".kinds").locator("[data-label=Waiting]")).to_have_text("16")
    site.look(page, "jobs")
    with page.expect_navigation():  # The retried cause may still have a row.
        row(page, "LookupError").get_by_role("button", name="Discard all").click()
    expect(page.get_by_text("That is up to 4 runs.")).to_be_visible()
    site.look(page, "confirm")
    follow(page, "Yes, discard", "button")
    assert [each for each in desk.done if id in each] == []
    follow(page, "Resume charge", "button")
    expect(page.get_by_text("Resumed it, and let 16 runs go on.")).to_be_visible()
    wait_until(lambda: len([each for each in desk.done if id in each]) == 16)
    page.mouse.move(0, 0)
    expect(page.get_by_text("16 finished", exact=True)).to_be_visible()
    expect(row(page, "Paused it", ".log")).to_contain_text("ada")
    site.open(page, "")
    expect(
        page.get_by_text(re.compile("Nothing needs attention|No trouble was found"))
    ).to_be_visible()


def test_a_job_keeps_failing_and_a_workflow_has_failed_at_its_third_step(site, page, id):
    key, poison = f"{id}{HOSTILE}", f"poison-{id[-4:]}{HOSTILE}"
    desk.broken.add(key)
    order = site.call(lambda c: c.start_workflow(desk.Order.run, key, id=f"order-{id[-4:]}"))
    site.call(lambda client: client.enqueue(desk.ask_the_bank.with_options(id=poison), key))
    site.open(page, "")
    expect(row(page, poison)).to_contain_text(f"The bank is closed: {key}")
    expect(row(page, order.id)).to_be_visible()
    site.look(page, "overview-stuck")
    follow(page, poison)
    expect(page.get_by_role("heading", level=1).last).to_have_text(poison)
    follow(page, "Terminate", "button")
    follow(page, "Yes, terminate", "button")
    expect(page.locator(".headline")).to_contain_text("It was terminated")
    reload_until(page, "Terminated it.")

    site.open(page, "")
    follow(page, order.id)
    expect(page.locator(".headline")).to_contain_text("It failed at the step charge")
    site.look(page, "run-failed")
    desk.broken.remove(key)
    press(page, page.get_by_role("button", name="Retry"))
    press(page, page.get_by_role("button", name="Yes, retry"))
    reload_until(page, "It finished")
    assert desk.done.count((key, 7)) == 1


def test_a_backlog_is_dropped_and_a_customer_is_erased(site, page, id):
    def enqueue(client, count):
        later = desk.send_newsletter.with_options(start_delay=3600)
        return [client.enqueue(later) for _ in range(count)]

    site.call(lambda client: enqueue(client, 6), id)
    [spared] = site.call(lambda client: enqueue(client, 1), "another")
    site.open(page, "jobs")
    page.get_by_label("Tenant").fill(id)
    follow(page, "Filter", "button")
    follow(page, "6")
    reload_until(page, "It is due at")
    site.look(page, "list")
    follow(page, "Terminate all that match", "button")
    follow(page, "Yes, terminate", "button")
    expect(page.get_by_text("Terminated 6 runs.")).to_be_visible()
    page.get_by_label("State").select_option("")
    page.get_by_label("Type").select_option("")
    follow(page, "Search", "button")
    follow(page, "Erase all that match", "button")
    follow(page, "Yes, erase", "button")
    expect(page.get_by_text("Erased 6 runs.")).to_be_visible()
    reload_until(page, "Nothing matches.")
    assert site.call(lambda client: spared.state()) == "waiting"


def test_a_page_catches_up_after_a_failed_refresh_and_keeps_the_focus(site, page):
    page.clock.install()
    site.open(page, "")
    link = page.get_by_role("link", name="Failed jobs")
    link.focus()
    link.evaluate("link => link.dataset.old = 'yes'")
    page.route("**/*", lambda route: route.abort())
    page.clock.fast_forward(6000)
    expect(page.get_by_text("may be out of date")).to_be_visible()
    page.unroute("**/*")
    page.clock.fast_forward(6000)
    expect(page.get_by_text("may be out of date")).to_be_hidden()
    expect(link).not_to_have_attribute("data-old", "yes")
    expect(link).to_be_focused()
