from datetime import timedelta
from decimal import Decimal

import pytest

from shop.activities import charge
from shop.models import Entry, Order, Payment
from shop.schedules import NightlyReport
from tenuto.testing import started

pytestmark = pytest.mark.django_db
DAY = timedelta(days=1)


@pytest.fixture
def look(client, temporal_env):
    def look(url):
        temporal_env.advance()
        return client.get(url, headers={"Accept": "application/json"}).json()

    return look


def test_an_order_is_paid_and_then_shipped(client, temporal_env, look):
    url = client.post("/orders", {"customer": "ada", "card": "0002", "amount": "20"}).url
    assert [started.workflow for started in temporal_env.started] == ["Checkout"]
    assert look(url) == {"stage": "declined", "journal": ["reserved"]}
    client.post(url, {"card": "4242"})
    client.post(url, {"tracking": "T-1"})
    assert look(url) == {"stage": "shipped", "journal": ["reserved", "charged 20.00", "shipped"]}
    assert "charged 20.00" in client.get(url).text


def test_a_subscription_has_a_trial_and_then_renews_with_a_short_history(
    client, temporal_env, look
):
    charges = temporal_env.mock(charge)
    url = client.post("/subscriptions", {"customer": "ada", "card": "4242"}).url
    temporal_env.advance(13 * DAY)
    assert (look(url)["stage"], charges.call_count) == ("trial", 0)
    temporal_env.advance(DAY + 24 * 30 * DAY)
    assert (look(url)["stage"], charges.call_count) == ("active", 25)
    assert (
        temporal_env.client.get_workflow_handle("subscription-ada").describe().history_length < 20
    )


@pytest.mark.parametrize(
    ("card", "stage", "journal"),
    [("4242", "active", "charged 9.00"), ("0002", "lapsed", "access closed: lapsed")],
)
def test_a_failed_charge_has_a_grace_period(client, temporal_env, look, card, stage, journal):
    url = client.post("/subscriptions", {"customer": "ada", "card": "0002"}).url
    temporal_env.advance(20 * DAY)
    assert look(url)["stage"] == "grace"
    client.post(url, {"card": card})
    temporal_env.advance(DAY)
    assert look(url) == {"stage": stage, "journal": [journal]}


def test_one_subscription_a_customer_and_clean_up_on_cancellation(client, temporal_env, look):
    url, again = (
        client.post("/subscriptions", {"customer": "ada", "card": "4242"}) for _ in range(2)
    )
    assert again.status_code == 409
    temporal_env.advance(15 * DAY)
    client.post(url.url)
    temporal_env.advance(90 * DAY)
    assert look(url.url) == {
        "stage": "cancelled",
        "journal": ["charged 9.00", "access closed: cancelled"],
    }


def test_a_payout_gathers_transfers_and_pays_once(client, temporal_env, look):
    url = client.post("/payouts", {"seller": "bo"}).url
    for transfer in ("a", "b", "a"):
        client.post(url, {"transfer_id": transfer, "amount": "2.50"})
    assert look(url) == {"total": "5.00", "journal": []}
    temporal_env.advance(30 * DAY)
    assert [payment.amount for payment in Payment.objects.all()] == [Decimal(-5)]


@pytest.mark.timeout(30)
def test_search_by_customer_and_stage(client, look):
    for customer, card in (("ada", "4242"), ("ada", "0002"), ("bo", "0002")):
        url = client.post("/orders", {"customer": customer, "card": card, "amount": "1"}).url
    expected = {f"order-{int(url.rpartition('/')[2]) - 1}": "declined", "journal": []}
    while look("/search?customer=ada&stage=declined") != expected:
        pass  # The server's index follows a moment later.
    assert client.get("/search", {"customer": "' OR '"}).status_code == 400


def test_the_nightly_report(temporal_env):
    Payment.objects.create(key="a", amount="7.50")
    temporal_env.client.execute_workflow(NightlyReport.run, id="report")
    assert Entry.objects.get(subject="reports").text.endswith("took 7.50")


def test_an_export_is_a_job(client, look):
    order = Order.objects.create(customer="ada", amount=5)
    assert look(client.post("/exports/ada").url) == {"journal": [f"{order}: 5.00"]}


def test_without_the_kit_it_is_only_recorded(client):
    client.post("/exports/ada")
    assert [(each.workflow, each.args) for each in started()] == [("export_orders", ["ada"])]
