"""What the views share: drawing a page, and looking at a workflow."""

from typing import Any

from django.http import HttpResponse, JsonResponse
from django.shortcuts import render

import tenuto
from shop import forms
from shop.models import Entry, Order
from shop.workflows.search import STAGE

UNKNOWN = "not known just now"
OFFERS = {
    "/orders": forms.OrderForm,
    "/subscriptions": forms.SubscribeForm,
    "/payouts": forms.TransferForm,
    "/exports": forms.ExportForm,
    "/daily": forms.DailyForm,
    "/search": forms.SearchForm,
}


def home_page(request: Any, wrong: forms.Form | None = None) -> HttpResponse:
    offers = {url: wrong if type(wrong) is kind else kind() for url, kind in OFFERS.items()}
    return render(request, "shop/home.html", {"offers": offers}, status=400 if wrong else 200)


def workflow_page(
    request: Any, id: str, title: str, facts: dict[str, Any], *actions: forms.Form | None
) -> HttpResponse:
    if not request.accepts("text/html"):
        journal = Entry.objects.filter(subject=id).values_list("text", flat=True)
        return JsonResponse(facts | {"journal": list(journal)})
    context = {"id": id, "title": title, "facts": facts, "actions": [*filter(None, actions)]}
    context["is_unknown"] = facts["stage"] == UNKNOWN
    return render(request, "shop/workflow.html", context)


def stage_of(request: Any, order: Order) -> str:
    """The database or the server knows it, so no worker is asked."""
    if order.tracking:
        return "shipped"
    try:
        run = request.temporal.get_workflow_handle(order.workflow_id).describe(rpc_timeout=2)
    except tenuto.WorkflowNotFoundError:
        return "received"  # Its start is still in the outbox.
    except tenuto.UnavailableError:
        return UNKNOWN
    if run.close_time:
        return "cancelled" if run.status.name in ("CANCELED", "TERMINATED") else "stopped"
    return run.typed_search_attributes.get(STAGE) or "received"
