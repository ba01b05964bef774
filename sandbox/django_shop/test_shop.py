import time
import uuid
from datetime import timedelta
from decimal import Decimal

import pytest

from shop.activities import charge, export_orders
from shop.models import Entry, Order, Payment
from tenuto.testing import started

pytestmark = pytest.mark.django_db
DAY = timedelta(days=1)


@pytest.fixture
def post(client):
    return lambda url, **form: client.post(url, {"token": uuid.uuid4(), **form}).url


@pytest.fixture
def look(client, temporal_env):
    def look(url):
        temporal_env.advance()
        return client.get(url, headers={"Accept": "application/json"}).json()

    return look


def steps(temporal_env, id):
    return [event.value for event in temporal_env.client.get_workflow_handle(id).events()]


def test_an_order_is_paid_and_then_shipped_once(post, temporal_env, look):
    form = {"customer": "Ada O'Neil", "card": "0002", "amount": "20", "token": uuid.uuid4()}
    [url] = {post("/orders", **form) for _ in range(2)}
    [order] = temporal_env.started
    assert look(url) == {"stage": "declined", "journal": ["reserved"]}
    post(url, card="4242")
    assert look(url)["stage"] == "paid"
    post(url, tracking="T-1")
    assert look(url) == {"stage": "shipped", "journal": ["reserved", "charged 20.00", "shipped"]}
    assert steps(temporal_env, order.id)[1] == "The card ending in 0002 was declined."


def test_a_subscription_has_a_trial_and_then_renews_with_a_short_history(post, temporal_env, look):
    charges = temporal_env.mock(charge)
    url = post("/subscriptions", customer="ada", card="4242")
    temporal_env.advance(13 * DAY, schedules=False)
    assert (look(url)["stage"], charges.call_count) == ("trial", 0)
    temporal_env.advance(DAY + 24 * 30 * DAY, schedules=False)
    assert (look(url)["stage"], charges.call_count) == ("active", 25)
    handle = temporal_env.client.get_workflow_handle("subscription-ada")
    assert handle.describe().history_length < 20


@pytest.mark.parametrize(
    ("card", "stage", "journal"),
    [("4242", "active", "charged 9.00"), ("0002", "lapsed", "access closed: lapsed")],
)
def test_a_grace_period_outlasts_a_second_declined_card(
    post, temporal_env, look, card, stage, journal
):
    url = post("/subscriptions", customer="ada", card="0002")
    temporal_env.advance(15 * DAY)
    post(url, card="1110002")
    temporal_env.advance(5 * DAY)
    assert look(url)["stage"] == "grace"
    post(url, card=card)
    temporal_env.advance(2 * DAY)
    assert look(url) == {"stage": stage, "journal": [journal]}


def test_one_subscription_a_customer_and_clean_up_on_cancellation(client, post, temporal_env, look):
    [url] = {post("/subscriptions", customer="ada", card="4242") for _ in range(2)}
    assert "has a subscription already" in client.get(url).text
    temporal_env.advance(15 * DAY)
    post(url)
    temporal_env.advance(30 * DAY, schedules=False)
    journal = ["charged 9.00", "access closed: cancelled"]
    assert look(url) == {"stage": "cancelled", "journal": journal}


def test_a_payout_gathers_transfers_and_pays_each_once(post, temporal_env, look):
    for reference in ("a", "b", "a"):
        url = post("/payouts", seller="bo", reference=reference, amount="2.50")
    assert look(url) == {"stage": "gathering", "total": "5.00", "journal": []}
    temporal_env.advance(8 * DAY)
    post("/payouts", seller="bo", reference="a", amount="2.50")
    temporal_env.advance(8 * DAY)
    assert [payment.amount for payment in Payment.objects.all()] == [Decimal(-5)]


@pytest.mark.timeout(30)
def test_search_finds_only_the_latest_run_of_an_id(client, post, temporal_env):
    url = post("/subscriptions", customer="Ada O'Neil", card="4242")
    temporal_env.advance()
    post(url)
    temporal_env.advance()
    post("/subscriptions", customer="Ada O'Neil", card="4242")
    while ": trial" not in (text := client.get("/search", {"customer": "Ada O'Neil"}).text):
        pass  # The server's index follows a moment later.
    assert "cancelled" not in text
    assert "Nothing matches" in client.get("/search", {"stage": "cancelled"}).text
    assert client.get("/search", {"customer": '" OR "'}).status_code == 400


def test_the_nightly_report(temporal_env):
    Payment.objects.create(key="a", amount="7.50")
    temporal_env.advance(DAY + timedelta(hours=1))
    assert Entry.objects.filter(subject="reports").first().text.endswith("took 7.50")


def test_an_export_is_a_job(post, look):
    order = Order.objects.create(customer="ada", amount=5)
    assert look(post("/exports", customer="ada"))["orders"] == f"{order}: 5.00"


def test_without_the_kit_it_is_only_recorded(post):
    post("/exports", customer="ada")
    assert [(each.workflow, each.args) for each in started()] == [("export_orders", ["ada"])]


def test_a_form_that_comes_back_with_other_values_is_another_order(post, temporal_env):
    form = {"customer": "ada", "card": "4242", "token": uuid.uuid4()}
    assert post("/orders", **form, amount="20") != post("/orders", **form, amount="30")


def test_a_cancelled_order_cant_be_shipped(client, post, temporal_env, look):
    url = post("/orders", customer="ada", card="4242", amount="20")
    assert look(url)["stage"] == "paid"
    temporal_env.client.get_workflow_handle(temporal_env.started[0].id).cancel()
    assert look(url)["stage"] == "cancelled"
    assert "Ship" not in client.get(url).text


def test_a_search_ignores_case_and_says_if_there_is_more(client, post, look, monkeypatch):
    monkeypatch.setattr("shop.views.MOST_FOUND", 1)
    for _ in range(2):
        look(post("/orders", customer="ada", card="4242", amount="20"))
    deadline = time.monotonic() + 30  # The server's list lags.
    while "There are more" not in client.get("/search", {"stage": "Paid"}).text:
        assert time.monotonic() < deadline


def test_a_customer_chooses_the_time_of_a_daily_export(client, post, temporal_env):
    exports = temporal_env.mock(export_orders, return_value="")
    wrong = client.post("/daily", {"customer": "ada", "time": "09:00", "zone": "Mars/Olympus"})
    assert "Mars" in wrong.context["offers"]["/daily"].errors["zone"][0]
    post("/daily", customer="ada", time="09:00", zone="Asia/Tokyo")
    temporal_env.advance(DAY)
    exports.assert_called_once_with("ada")
