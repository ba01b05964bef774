import os
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from scripts.processes import Process, wait_until
from scripts.sandbox import SANDBOX, Media, Shop, Trips, sandbox

pytestmark = pytest.mark.once

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("folder", ["django_shop", "fastapi_trips", "flask_media"])
def test_the_apps_own_tests(folder):
    with Process(
        "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", cwd=SANDBOX / folder
    ) as run:
        assert run.wait(240) == 0, run.output


def test_the_demo_holds_and_leaves_nothing_running():
    with Process(sys.executable, "-m", "scripts.demo", cwd=ROOT) as demo:
        demo.wait_for("SIGKILL").wait_for("FastAPI trips").wait_for("Flask media")
        started = psutil.Process(demo.pid).children(recursive=True)
        assert demo.wait(240) == 0, demo.output
        assert demo.output.count("SIGKILL") == 3
    assert not [process for process in started if process.is_running()]


@pytest.fixture(scope="module")
def start():
    with sandbox() as (_, start):
        yield start


def follow(control):
    """Click, and wait for the next page: Chromium refuses a reload while it swaps pages."""
    with control.page.expect_navigation():
        control.click()


def reload_until(page, text):
    wait_until(
        lambda: page.reload() and text in page.inner_text("body"), lambda: page.inner_text("body")
    )


def test_support_frees_a_stuck_order_in_the_admin(start, page):
    shop = start(Shop)
    page.goto(shop.url)
    form = page.locator("form[action='/orders']")
    for name, value in {"customer": "ada", "card": "0002", "amount": "20"}.items():
        form.locator(f"[name={name}]").fill(value)
    follow(form.get_by_role("button"))
    reload_until(page, "declined")

    page.goto(f"{shop.url}/admin/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("admin")
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("link", name="Orders").click()
    page.get_by_role("link", name="Order 1 for ada").click()
    page.get_by_role("link", name="order-1").click()
    expect(page.locator(".errornote")).to_contain_text("The card ending in 0002 was declined")
    if folder := os.environ.get("SCREENSHOTS"):  # For the README.
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=f"{folder}/admin-{scheme}.png")

    for name, argument in (("change_card", '"4242"'), ("ship", '"T-1"')):
        page.get_by_role("combobox").first.select_option(name)
        page.get_by_label("Arguments of the signal").fill(argument)
        follow(page.get_by_role("button", name="Send signal"))
        expect(page.locator(".messagelist")).to_contain_text(f"Sent the signal {name}")
    reload_until(page, "Checkout completed")
    follow(page.get_by_role("link", name="Schedules"))
    reload_until(page, "nightly-report")


def test_the_trips_page(start, page):
    page.goto(start(Trips).url)
    page.get_by_role("button", name="Plan a trip").click()
    expect(page.locator("pre")).to_contain_text('"held"')
    page.get_by_role("button", name="Change").click()
    expect(page.locator("pre")).to_contain_text('"travellers": 2')
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("pre")).to_contain_text('"420"')


def test_the_media_page(start, page, tmp_path):
    Image.new("RGB", (300, 200), "teal").save(tmp_path / "a.png")
    page.goto(start(Media).url)
    page.get_by_label("Picture").set_input_files(tmp_path / "a.png")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("100%, not public")).to_be_visible()
    follow(page.get_by_role("button", name="Approve"))
    reload_until(page, "100%, public")
    expect(page.get_by_role("img")).to_have_count(5)
