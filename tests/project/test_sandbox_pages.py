"""The sandbox apps and the admin, in a browser."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from scripts.sandbox import Media, Shop, Trips, sandbox
from tests.browsing import follow, look, reload_until

pytestmark = pytest.mark.once
FILL_AND_SEND = """([label, text, button]) => {
    const { form } = [...document.querySelectorAll("button")].find((b) => b.innerText === button);
    form.querySelector(`[name=${label.toLowerCase()}]`).value = text;
    form.requestSubmit();
}"""


@pytest.fixture(scope="module")
def world():
    with sandbox() as server_and_start:
        yield server_and_start


@pytest.fixture(scope="module")
def shop(world):
    return world[1](Shop)


@pytest.fixture(scope="module")
def trips(world):
    return world[1](Trips)


@pytest.fixture(autouse=True)
def _no_script_fails_and_nothing_comes_from_elsewhere(page):
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1") or faults.append(r.url))
    yield
    assert faults == []


def submit(page, title, **fields):
    """With a double click."""
    form = page.get_by_role("form", name=title)
    for label, value in fields.items():
        form.get_by_label(label).fill(value)
    with page.expect_navigation():
        form.get_by_role("button").evaluate("button => { button.click(); button.click(); }")


def steps(page):
    return page.locator("#steps li")


def log_in(page, shop):
    page.goto(f"{shop.url}/admin/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("admin")
    follow(page, "Log in", "button")


def test_an_order_goes_on_live_and_support_frees_it(shop, page):
    page.goto(shop.url)
    submit(page, "Place an order", customer="Ada/Lovelace", card="0002")
    expect(page.locator(".errorlist")).to_contain_text("Use letters")
    look(page, "shop-home")
    submit(page, "Place an order", customer="Ada Lovelace")
    declined = ["Reserved the goods.", "The card ending in 0002 was declined."]
    expect(steps(page)).to_have_text(declined)
    page.reload()
    expect(steps(page)).to_have_text(declined)
    look(page, "shop-order")

    desk = page.context.browser.new_page()
    log_in(desk, shop)
    follow(desk, "Orders")
    follow(desk, "Order 1 for Ada Lovelace")
    follow(desk, "order-1")
    expect(desk.locator(".headline")).to_contain_text(declined[1])
    look(desk, "admin-workflow")
    submit(desk, "Ship", tracking=" ")
    expect(desk.get_by_role("form", name="Ship")).to_contain_text("This field is required")
    submit(desk, "Change card", card="4242")
    expect(desk.locator(".messagelist li")).to_have_text(["“order-1”: Sent “Change card”."])

    submit(page, "Ship", tracking="T-1")
    expect(steps(page)).to_have_text([*declined, "Charged 20.00.", "Shipped as T-1."])
    expect(page.locator("dd")).to_have_text("shipped")
    follow(desk, "The whole log")
    expect(desk.locator(".log tbody tr")).to_have_count(1)
    look(desk, "admin-log")


def test_a_subscription_a_payout_an_export_and_the_admins_other_pages(shop, page):
    page.goto(shop.url)
    submit(page, "Subscribe", customer="Bo Ek")
    expect(steps(page)).to_contain_text(["trial"])  # A signal in its first task would come first.
    submit(page, "Change the card", card="1111")
    expect(steps(page)).to_have_text([re.compile("trial"), "The card now ends in 1111."])
    look(page, "shop-subscription")
    for _ in range(2):
        page.goto(shop.url)
        submit(page, "Add a transfer", seller="Cy Li", reference="t-1")
    expect(page.get_by_role("status")).to_contain_text("counted already")
    submit(page, "Pay now")
    expect(steps(page)).to_have_text(["Received 20.00 as t-1.", "Paid out 20.00."])
    expect(page.locator("dd").first).to_have_text("paid")
    look(page, "shop-payout")
    page.goto(shop.url)
    submit(page, "Export the orders", customer="Ada Lovelace")
    expect(page.locator("dd").first).to_have_text("completed")
    look(page, "shop-export")
    page.goto(shop.url)
    submit(page, "Search", stage="trial")
    reload_until(page, "subscription-Bo Ek: trial")
    look(page, "shop-search")
    follow(page, "subscription-Bo Ek")

    log_in(page, shop)
    page.goto(f"{shop.url}/admin/tenuto/schedule/")
    reload_until(page, "nightly-report")
    follow(page, "Run now", "button")
    look(page, "admin-schedules")
    follow(page, "Workflows")
    look(page, "admin-list")
    page.get_by_label("Choose subscription-Bo Ek").check()
    follow(page, "Cancel the ticked", "button")
    look(page, "admin-confirm")
    follow(page, "Yes, cancel", "button")
    reload_until(page, "Cancelled")


def test_seven_live_pages_leave_the_site_free_and_a_failed_refresh_is_made_up_for(shop, page):
    page.goto(shop.url)
    submit(page, "Place an order", customer="Gus")
    expect(page.locator("dd")).to_have_text("paid")
    tabs = [page.context.new_page() for _ in range(6)]
    for tab in tabs:
        tab.goto(page.url)
    for tab in tabs:
        expect(steps(tab)).to_have_count(2)
    tabs[0].route(page.url, lambda route: route.abort(), times=2)
    submit(page, "Ship", tracking="T-3")
    for tab in tabs:
        expect(tab.locator("dd")).to_have_text("shipped")
        expect(steps(tab)).to_have_count(3)


@pytest.mark.back_forward_cache
@pytest.mark.parametrize("app", ["shop", "trips"])
def test_what_is_sent_after_going_back_is_not_dropped(request, page, app):
    label, button = {"shop": ("Customer", "Place an order"), "trips": ("City", "Plan a trip")}[app]
    page.goto(request.getfixturevalue(app).url)
    page.evaluate("window.isCached = true")
    for name in ("Hal", "Ida"):
        page.wait_for_function("window.isCached")
        # Playwright's locators lose track of a page that comes from the back/forward cache.
        page.evaluate(FILL_AND_SEND, [label, name, button])
        page.wait_for_function(  # It also runs before the next page has been parsed.
            "name => document.querySelector('h1')?.innerText.includes(name)", arg=name
        )
        page.evaluate("history.back()")


def test_the_trips_page(trips, page):
    page.goto(url := trips.url)
    look(page, "trips-home")
    page.get_by_label("Travellers", exact=True).fill("9")
    follow(page, "Plan a trip", "button")
    expect(page.get_by_role("alert")).to_have_text("A trip can have 1 to 6 travellers.")
    for city, stage in (("Atlantis", "undone"), ("Lisbon", "confirmed")):
        page.goto(url)
        page.get_by_label("City").fill(city)
        page.get_by_role("button", name="Plan a trip").dblclick()
        page.get_by_label("Number of travellers").fill("7")
        page.get_by_role("button", name="Change").click()
        expect(page.get_by_role("status")).to_have_text("A trip can have 1 to 6 travellers.")
        look(page, "trips-held")
        page.reload()
        page.get_by_role("button", name="Confirm").dblclick()
        expect(page.locator("#stage")).to_have_text(stage)
        look(page, f"trips-{stage}")
    expect(steps(page).last).to_have_text("Booked the flight with Skylark for 420.")
    expect(steps(page)).to_have_count(6)
    follow(page, "Dashboard")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def test_the_media_pages(world, page):
    def upload(data):
        page.goto(url)
        file = {"name": "a.png", "mimeType": "image/png", "buffer": data}
        page.get_by_label("Picture", exact=True).set_input_files(file)
        follow(page, "Upload", "button")

    url = world[1](Media).url
    upload(b"no picture")
    expect(page.get_by_role("alert")).to_contain_text("This file is no picture")
    look(page, "media-refused")
    Image.effect_mandelbrot((800, 500), (-2, -1, 1, 1), 50).save(png := io.BytesIO(), "PNG")
    upload(png.getvalue())
    expect(page.get_by_role("img")).to_have_js_property("naturalWidth", 640)
    look(page, "media-picture")
    follow(page, "Approve", "button")
    expect(steps(page).last).to_have_text("It is public.")
    for batch in ("Make an icon", "Resize all"):
        page.goto(url)
        look(page, "media-home")
        follow(page, batch, "button")
        expect(page.locator("dd")).to_have_text("completed")
        expect(steps(page)).to_have_count(1)
    look(page, "media-batch")
    page.goto(f"{url}/pictures/absent")
    expect(page.get_by_role("heading")).to_have_text("Sorry")
    follow(page, "Dashboard")
    follow(page, "Jobs")
    expect(page.get_by_role("link", name="make_icon")).to_be_visible()


def test_with_temporal_stopped_the_shop_takes_an_order_that_follows(world, shop, page):
    server, _ = world
    desk, tab = page.context.browser.new_page(), page.context.browser.new_page()
    tab.goto(shop.url)
    submit(tab, "Place an order", customer="Eve")
    expect(tab.locator("dd")).to_have_text("paid")
    page.goto(shop.url)
    server.stop()
    try:
        submit(tab, "Ship", tracking="T-2")
        expect(tab.get_by_role("status")).to_contain_text("That is saved")
        desk.goto(f"{shop.url}/orders/1")
        expect(desk.locator("dd")).to_have_text("shipped")
        desk.goto(shop.url)
        submit(desk, "Add a transfer", seller="Fay", reference="t-2")
        expect(desk.get_by_text("the rest will follow shortly")).to_be_visible()
        submit(page, "Place an order", customer="Di")
        expect(page.get_by_text("the rest will follow shortly")).to_be_visible()
        look(page, "shop-outage")
        log_in(desk, shop)
        follow(desk, "Outbox requests")
        look(desk, "admin-outbox")
    finally:
        server.start()
    expect(page.locator("dd")).to_have_text("paid", timeout=120_000)
    expect(tab.locator("dd")).to_have_text("shipped", timeout=120_000)
    follow(desk, "Overview")
    look(desk, "admin-overview")
