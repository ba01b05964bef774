from itertools import islice
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

import tenuto
from shop import forms
from shop.activities import export_orders
from shop.models import Order, Transfer
from shop.pages import UNKNOWN, home_page, stage_of, workflow_page
from shop.terms import Terms
from shop.workflows.checkout import Checkout
from shop.workflows.payout import Payout
from shop.workflows.search import CUSTOMER, STAGE
from shop.workflows.subscription import Subscription
from tenuto_django import temporal

TOO_LATE = "It has moved on since that page was shown, so nothing was changed."
MOST_FOUND = 50


def home(request: Any) -> HttpResponse:
    return home_page(request)


def place_order(request: Any) -> HttpResponse:
    if not (form := forms.OrderForm(request.POST or None)).is_valid():
        return home_page(request, form)
    given = form.cleaned_data
    with transaction.atomic():
        placed, is_new = Order.objects.get_or_create(
            token=given["token"],
            defaults={"customer": given["customer"], "amount": given["amount"]},
        )
        if is_new:
            temporal.outbox().start_workflow(
                Checkout.run,
                placed.pk,
                given["card"],
                id=placed.workflow_id,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                search_attributes=[CUSTOMER.value_set(placed.customer)],
            )
    return redirect("order", placed.pk)


def order(request: Any, pk: int) -> HttpResponse:
    placed = get_object_or_404(Order, pk=pk)
    stage = stage_of(request, placed)
    kinds = {"declined": forms.CardForm, "paid": forms.ShipForm}
    kind = kinds.get(stage)
    sent = next((k for k in kinds.values() if k.base_fields.keys() <= request.POST.keys()), None)
    if request.POST and not (sent and (sent is kind or stage == UNKNOWN)):
        messages.error(request, TOO_LATE)
        return redirect("order", pk)
    form = sent(request.POST) if sent else kind and kind()
    if form and form.is_valid():
        given = form.cleaned_data
        handle = temporal.outbox().get_workflow_handle_for(Checkout.run, placed.workflow_id)
        if sent is forms.CardForm:
            handle.signal(Checkout.change_card, given["card"], dedupe_key=given["token"])
        else:
            handle.signal(Checkout.ship, given["tracking"], dedupe_key=given["token"])
        messages.info(request, "That is saved. You will see its step below.")
        return redirect("order", pk)
    return workflow_page(request, placed.workflow_id, str(placed), {"stage": stage}, form)


def subscribe(request: Any) -> HttpResponse:
    if not (form := forms.SubscribeForm(request.POST or None)).is_valid():
        return home_page(request, form)
    customer = form.cleaned_data["customer"]
    try:
        request.temporal.start_workflow(
            Subscription.run,
            Terms(form.cleaned_data["card"], day=settings.SHOP_DAY),
            id=f"subscription-{customer}",
            search_attributes=[CUSTOMER.value_set(customer)],
        )
    except WorkflowAlreadyStartedError:
        messages.info(request, f"{customer} has a subscription already.")
    return redirect("subscription", customer)


def subscription(request: Any, customer: str) -> HttpResponse:
    handle = request.temporal.get_workflow_handle_for(Subscription.run, f"subscription-{customer}")
    run = handle.describe()
    form = forms.CardForm(request.POST if "card" in request.POST else None)
    if request.method == "POST" and not form.errors:
        if run.close_time:
            messages.error(request, TOO_LATE)
        elif form.is_bound:
            temporal.outbox().get_workflow_handle(handle.id).signal(
                Subscription.change_card,
                form.cleaned_data["card"],
                dedupe_key=form.cleaned_data["token"],
            )
        else:
            handle.cancel()
        return redirect("subscription", customer)
    facts = {"stage": run.typed_search_attributes.get(STAGE) or "trial"}
    actions = () if run.close_time else (form, forms.CancelForm())
    return workflow_page(request, handle.id, f"Subscription of {customer}", facts, *actions)


def add_transfer(request: Any) -> HttpResponse:
    if not (form := forms.TransferForm(request.POST or None)).is_valid():
        return home_page(request, form)
    seller, reference, amount = (form.cleaned_data[name] for name in form.fields)
    with transaction.atomic():
        if Transfer.objects.get_or_create(seller=seller, reference=reference)[1]:
            temporal.outbox().start_workflow(
                Payout.run,
                7 * settings.SHOP_DAY,
                {},
                id=f"payout-{seller}",
                start_signal=Payout.add,
                start_signal_args=(reference, amount),
            )
        else:
            messages.info(request, f"The transfer {reference} has been counted already.")
    return redirect("payout", seller)


def payout(request: Any, seller: str) -> HttpResponse:
    if request.method == "POST":
        request.temporal.proxy(Payout, f"payout-{seller}").pay_now()
        return redirect("payout", seller)
    handle = request.temporal.get_workflow_handle_for(Payout.run, f"payout-{seller}")
    try:
        is_paid = handle.describe(rpc_timeout=2).close_time
        total = handle.query(Payout.total, timeout=5)
        facts = {"stage": "paid" if is_paid else "gathering", "total": total}
    except tenuto.WorkflowNotFoundError:
        facts = {"stage": "received"}
    except (tenuto.UnavailableError, tenuto.WaitTimeoutError):
        facts = {"stage": UNKNOWN}
    action = forms.PayForm() if facts["stage"] == "gathering" else None
    return workflow_page(request, handle.id, f"Payout to {seller}", facts, action)


def start_export(request: Any) -> HttpResponse:
    if not (form := forms.ExportForm(request.POST or None)).is_valid():
        return home_page(request, form)
    customer = form.cleaned_data["customer"]
    export_orders.with_options(id=f"export-{customer}").enqueue(customer)
    return redirect("export", customer)


def choose_daily_export(request: Any) -> HttpResponse:
    if not (form := forms.DailyForm(request.POST or None)).is_valid():
        return home_page(request, form)
    customer, time, zone = (form.cleaned_data[name] for name in form.fields)
    try:
        request.temporal.set_schedule(
            f"daily-{customer}",
            export_orders,
            customer,
            cron=f"{time.minute} {time.hour} * * *",
            time_zone=zone,
        )
    except ValueError as error:
        form.add_error("zone", str(error))
        return home_page(request, form)
    messages.info(request, f"The orders of {customer} will be exported at {time:%H:%M} each day.")
    return redirect("/")


def export(request: Any, customer: str) -> HttpResponse:
    handle = request.temporal.get_workflow_handle(f"export-{customer}")
    status = handle.describe().status.name.lower()
    facts = {"stage": status} | ({"orders": handle.result()} if status == "completed" else {})
    return workflow_page(request, handle.id, f"Orders of {customer}", facts)


def search(request: Any) -> HttpResponse:
    if not (form := forms.SearchForm(request.GET)).is_valid():
        return home_page(request, form)
    clauses = ["WorkflowType IN ('Checkout', 'Subscription')"]
    for key in (CUSTOMER, STAGE):
        if value := form.cleaned_data[key.name.lower()]:
            clauses.append(f'{key.name} = "{value}"')  # The form lets no double quote through.
    found = (
        (f"/{run.id.replace('-', 's/', 1)}", run.id, run.typed_search_attributes.get(STAGE))
        for run in request.temporal.list_workflows(" AND ".join(clauses))
        # An id may have had earlier runs, with other stages.
        if run.run_id == request.temporal.get_workflow_handle(run.id).describe().run_id
    )
    context = {"found": [*islice(found, MOST_FOUND)], "has_more": next(found, None)}
    return render(request, "shop/search.html", {"title": "Search", **context})
