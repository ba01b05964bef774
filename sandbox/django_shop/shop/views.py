from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest
from django.db import transaction
from django.forms import Form
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy

import tenuto
from shop import forms
from shop.activities import export_orders
from shop.models import Entry, Order
from shop.terms import Terms
from shop.workflows.checkout import Checkout
from shop.workflows.payout import Payout
from shop.workflows.search import CUSTOMER, STAGE
from shop.workflows.subscription import Subscription
from tenuto_django import temporal


def home(request: Any) -> HttpResponse:
    offers = [
        ("Place an order", "post", "/orders", forms.OrderForm(auto_id=False)),
        ("Subscribe", "post", "/subscriptions", forms.CardForm(auto_id=False)),
        ("Open a payout", "post", "/payouts", forms.SellerForm(auto_id=False)),
        ("Search", "get", "/search", forms.SearchForm(auto_id=False)),
    ]
    return render(request, "shop/home.html", {"offers": offers})


@require_POST
def place_order(request: Any) -> HttpResponse:
    given = _valid(forms.OrderForm(request.POST))
    with transaction.atomic():
        placed = Order.objects.create(customer=given["customer"], amount=given["amount"])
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
    id = get_object_or_404(Order, pk=pk).workflow_id
    if request.method == "POST":
        handle = temporal.outbox().get_workflow_handle_for(Checkout.run, id)
        if "card" in request.POST:
            handle.signal(Checkout.change_card, request.POST["card"])
        else:
            handle.signal(Checkout.ship, request.POST["tracking"])
        return redirect(request.path)
    try:
        stage = request.temporal.proxy(Checkout, id).stage()
    except tenuto.WorkflowNotFoundError:
        stage = "new"  # It is still in the outbox.
    return _show(request, id, {"stage": stage}, {"Change card": ["card"], "Ship": ["tracking"]})


@require_POST
def subscribe(request: Any) -> HttpResponse:
    given = _valid(forms.CardForm(request.POST))
    request.temporal.start_workflow(
        Subscription.run,
        Terms(given["card"], day=settings.SHOP_DAY),
        id=f"subscription-{given['customer']}",
        search_attributes=[CUSTOMER.value_set(given["customer"])],
    )
    return redirect("subscription", given["customer"])


def subscription(request: Any, customer: str) -> HttpResponse:
    handle = request.temporal.get_workflow_handle_for(Subscription.run, f"subscription-{customer}")
    if request.method == "POST":
        if "card" in request.POST:
            handle.signal(Subscription.change_card, request.POST["card"])
        else:
            handle.cancel()
        return redirect(request.path)
    facts = {"stage": handle.query(Subscription.stage)}
    return _show(request, handle.id, facts, {"Change card": ["card"], "Cancel": []})


@require_POST
def open_payout(request: Any) -> HttpResponse:
    seller = _valid(forms.SellerForm(request.POST))["seller"]
    request.temporal.start_workflow(
        Payout.run,
        7 * settings.SHOP_DAY,
        {},
        id=f"payout-{seller}",
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )
    return redirect("payout", seller)


def payout(request: Any, seller: str) -> HttpResponse:
    id = f"payout-{seller}"
    gathering = request.temporal.proxy(Payout, id)
    if request.method == "POST":
        if "amount" in request.POST:
            gathering.add(**_valid(forms.TransferForm(request.POST)))
        else:
            gathering.pay_now()
        return redirect(request.path)
    actions = {"Add a transfer": ["transfer_id", "amount"], "Pay now": []}
    return _show(request, id, {"total": gathering.total()}, actions)


def export(request: Any, customer: str) -> HttpResponse:
    if request.method == "POST":
        export_orders.with_options(semaphore=tenuto.Semaphore(customer, 3)).enqueue(customer)
        return redirect(request.path)
    return _show(request, f"export-{customer}", {}, {"Export the orders": []})


def search(request: Any) -> HttpResponse:
    given = _valid(forms.SearchForm(request.GET))
    wanted = {CUSTOMER.name: given["customer"], STAGE.name: given["stage"]}
    clauses = [f"{name} = '{value}'" for name, value in wanted.items() if value]
    query = " AND ".join([*clauses, "TaskQueue = 'shop'", "ExecutionStatus != 'ContinuedAsNew'"])
    found = request.temporal.list_workflows(query, limit=50)
    return _show(
        request, "search", {run.id: run.typed_search_attributes.get(STAGE) for run in found}, {}
    )


def _valid(form: Form) -> dict[str, Any]:
    if not form.is_valid():
        raise BadRequest(form.errors.as_text())
    return form.cleaned_data


def _show(
    request: Any, subject: str, facts: dict[str, Any], actions: dict[str, list[str]]
) -> HttpResponse:
    journal = list(Entry.objects.filter(subject=subject).values_list("text", flat=True))
    if not request.accepts("text/html"):
        return JsonResponse(facts | {"journal": journal})
    context = {"subject": subject, "facts": facts, "journal": journal, "actions": actions}
    return render(request, "shop/detail.html", context)
