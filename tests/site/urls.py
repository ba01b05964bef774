import os
import uuid

from django.contrib import admin
from django.http import JsonResponse
from django.urls import path
from django.utils import timezone

import tenuto
from tenuto_django import temporal
from tenuto_django.http import codec_urls
from tests.site.store.models import Order
from tests.site.store.workflows import Look


def look(request):
    with timezone.override(request.GET.get("zone")), tenuto.bind_context(tenant="acme"):
        return JsonResponse(
            {"seen": request.temporal.execute_workflow(Look.run, id=uuid.uuid4().hex)}
        )


async def look_async(request):
    with timezone.override(request.GET.get("zone")), tenuto.bind_context(tenant="acme"):
        return JsonResponse(
            {"seen": await request.atemporal.execute_workflow(Look.run, id=uuid.uuid4().hex)}
        )


def count(request):
    try:
        request.temporal.count_workflows("WorkflowId = 'none'")
    except tenuto.UnavailableError:
        return JsonResponse({}, status=503)
    return JsonResponse({"pid": os.getpid(), "orders": Order.objects.count()})


def order(request):
    Order.objects.create(reference=request.GET["id"])
    temporal.outbox().start_workflow("Repeat", "save", id=request.GET["id"])
    if request.GET["status"] == "500":
        raise LookupError
    return JsonResponse({})


urlpatterns = [
    path("order", order),
    path("admin/", admin.site.urls),
    path(
        "codec/", codec_urls(authorize=lambda request: request.headers.get("Authorization") == "ok")
    ),
    path("count", count),
    path("look", look),
    path("look-async", look_async),
    path("plain", lambda request: JsonResponse({})),
]
