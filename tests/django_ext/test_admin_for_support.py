"""The admin as support staff use it, on PostgreSQL."""

import enum
import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from django.contrib import admin
from django.test import override_settings
from django.urls import path
from pydantic import BaseModel, Field
from temporalio import workflow
from temporalio.common import SearchAttributeKey

import tenuto
from scripts.processes import wait_until
from tenuto_django.admin import register
from tests.django_ext.test_admin import LIST, OUTBOX, OVERVIEW, act, page, staff, url_of
from tests.site.store.models import Order

CUSTOMER = SearchAttributeKey.for_keyword("Customer")
broken = set()
desk = admin.AdminSite(name="desk")
register(desk)
urlpatterns = [path("desk/", desk.urls)]


class Speed(enum.Enum):
    SLOW = 1
    QUICK = 2


class Address(BaseModel):
    street: str
    floor: int = Field(default=0, ge=0)


@dataclass
class Parcel:
    to: Address
    speed: Speed
    day: date | None = None
    back_to: Address | None = None


@tenuto.activity(start_to_close_timeout=10)
def post(name: str) -> None:
    if name in broken:
        raise ConnectionError("The post office is closed")


@workflow.defn
class Deliver:
    def __init__(self):
        self.heard = []

    @workflow.run
    async def run(self, is_parent: bool = False) -> None:
        if is_parent:
            await workflow.execute_child_workflow(
                Deliver.run, id=f"{workflow.info().workflow_id}-c"
            )
        tenuto.set_progress(1, 4, "Packed")
        await post.execute(workflow.info().workflow_id)
        await workflow.wait_condition(lambda: False)

    @workflow.signal
    def send(
        self, parcel: Parcel, labels: list[int], fees: dict[str, Decimal], is_gift: bool = False
    ) -> None:
        self.heard.append(repr((parcel, labels, fees, is_gift)))

    @workflow.update
    def refund(self, amount: Decimal) -> str:
        self.heard.append(str(amount))
        return f"Refunded {amount}"

    @refund.validator
    def may_refund(self, amount: Decimal) -> None:
        if amount > 10:
            raise tenuto.Refusal("That is more than was paid.")

    @workflow.query
    def all(self) -> list[str]:
        return self.heard


@pytest.fixture(autouse=True)
def _flows(configure):
    configure(MODULES=__name__)


def test_the_overview_and_the_list_show_trouble_until_it_is_mended(temporal, id):
    browser, client = staff(), temporal.client
    broken.update({id, f"{id}-job"})
    client.start_workflow(Deliver.run, id=id, search_attributes=[CUSTOMER.value_set(id)])
    assert "No worker serves the queue" in page(browser, OVERVIEW)
    with temporal.worker():
        client.start_workflow(Deliver.run, id=f"{id}-well")
        job = client.enqueue(post.with_options(id=f"{id}-job", max_attempts=1), f"{id}-job")
        ids = f"WorkflowId IN ('{id}', '{id}-well', '{job.id}')"
        wait_until(lambda: client.count_workflows(ids).count == 3)
        words = ("Its step post has failed", "The post office is closed", "1 job failed")
        wait_until(lambda: all(each in page(browser, OVERVIEW) for each in words))
        for filters in ({"q": id, "status": "Stuck"}, {"attribute.Customer": id}):
            text = page(browser, LIST, **filters)
            assert re.findall(f">({id}.*)</a>", text) == [id]
            assert f'data-label="Customer">{id}<' in text
        jobs = page(browser, LIST, q=id, type="job:")
        [chosen] = re.findall('name="chosen" value="([^"]+)"', jobs)
        broken.clear()
        assert "Yes, retry" in act(browser, LIST, action="retry", chosen=chosen)
        assert f"Retried “{job.id}”." in act(
            browser, LIST, action="retry", chosen=chosen, sure="on"
        )
        assert "run again since" in act(browser, LIST, action="retry", chosen=chosen, sure="on")
        wait_until(lambda: id not in page(browser, OVERVIEW))
        both = re.findall(
            'name="chosen" value="([^"]+)"', page(browser, LIST, q=id, type="Deliver")
        )
        assert "Cancelled 2 runs." in act(browser, LIST, action="cancel", chosen=both, sure="on")


def test_a_page_says_what_it_waits_for_and_links_to_its_family(temporal, worker, id):
    browser = staff()
    temporal.client.start_workflow(Deliver.run, id=id).terminate()
    temporal.client.start_workflow(Deliver.run, True, id=id)
    waiting = "It waits for a message such as “Send” or “Refund”."

    def of_the_child():
        text = page(browser, url_of(f"{id}-c"))  # It leaves the progress out if the worker is slow.
        return waiting in text and "1 of 4 Packed" in text and text

    child = wait_until(of_the_child)
    assert f'href="{url_of(id)}?run=' in child
    parent = wait_until(lambda: "Other runs" in (text := page(browser, url_of(id))) and text)
    assert f"It waits for the child workflow Deliver {id}-c." in parent
    assert f'href="{url_of(f"{id}-c")}"' in parent


def test_forms_follow_the_types_keep_what_was_entered_and_send_once(temporal, worker, id):
    browser, handle = staff(), temporal.client.start_workflow(Deliver.run, id=id)
    assert "JSON" not in page(browser, url_of(id))
    entered = {
        "parcel.to.street": "1 <High> St",
        "parcel.to.floor": "-1",
        "parcel.speed": "QUICK",
        "labels": "1\r\n2\r\n",
        "fees": "tax = 1.50",
        "is_gift": "on",
    }
    form = {f"arg.{k}": v for k, v in entered.items()} | {
        "action": "signal",
        "name": "send",
        "token": "a",
    }
    text = act(browser, url_of(id), **form)
    assert "This must be greater than or equal to 0." in text
    assert 'value="1 <High> St"' in text
    assert "Enter a whole number." in act(browser, url_of(id), **form | {"arg.labels": "x"})
    refund = {"action": "update", "name": "refund", "token": "b"}
    assert "more than was paid" in act(browser, url_of(id), **refund, **{"arg.amount": "11"})
    for _ in range(2):
        act(browser, url_of(id), **form | {"arg.parcel.to.floor": ""})
        assert "Refunded 5" in act(browser, url_of(id), **refund, **{"arg.amount": "5"})
    parcel = Parcel(Address(street="1 <High> St"), Speed.QUICK)
    assert handle.query(Deliver.all) == [
        repr((parcel, [1, 2], {"tax": Decimal("1.50")}, True)),
        "5",
    ]


def test_an_old_page_never_acts_on_a_newer_run(temporal, id):
    browser, old = staff(), temporal.client.start_workflow("Foreign", id=id, task_queue=id)
    text = page(browser, url_of(id))
    assert "its types are unknown and arguments must be written as JSON" in text
    shown = re.search('name="run" value="([^"]+)"', text)[1]
    old.terminate()
    new = temporal.client.start_workflow("Foreign", id=id, task_queue=id)
    for action in ("terminate", "cancel", "signal"):
        said = act(browser, url_of(id), action=action, name="any", run=shown, sure="on")
        assert "has a newer run than the one shown" in said
    assert new.describe().history_length == 2


def test_a_rows_page_shows_its_start_in_the_outbox_until_it_is_discarded(temporal, no_relay, id):
    browser, row = staff(), f"/admin/store/order/{Order.objects.create(reference=id).pk}/change/"
    temporal.outbox().start_workflow(Deliver.run, id=id)
    for url in (row, url_of(id)):
        [number] = re.findall(
            rf"start for {id} still waits in the outbox, as request (\d+)", page(browser, url)
        )
    assert "Yes, discard" in act(browser, OUTBOX, action="discard", id=number)
    assert id in page(browser, OUTBOX)
    act(browser, OUTBOX, action="discard", id=number, sure="on")
    assert "in the outbox" not in page(browser, row)
    assert f"Discarded its start (request {number})." in page(browser, url_of(id))


def test_a_site_of_ones_own_has_every_page_and_links_within_itself(temporal, id):
    temporal.client.start_workflow(Deliver.run, id=id)
    with override_settings(ROOT_URLCONF=__name__):
        browser, detail = staff(), f"/desk/tenuto/workflow/{id}"
        act(browser, f"{detail}/change/", action="cancel", sure="on")
        wait_until(lambda: detail in page(browser, "/desk/tenuto/workflow/", q=id))
        pages = [
            f"/desk/tenuto/{name}/" for name in ("overview", "job", "schedule", "outboxrequest")
        ]
        for url in (*pages, f"{detail}/change/", f"{detail}/history/"):
            assert '"/admin/' not in page(browser, url)
