import threading

from asgiref.sync import sync_to_async
from django.db import connection
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy
from temporalio.common import RetryPolicy

import tenuto
from tests.site.store.models import Order, Size

ONCE = {"start_to_close_timeout": 30, "retry_policy": RetryPolicy(maximum_attempts=1)}
together = threading.Barrier(8)


def _backend():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


@tenuto.activity(**ONCE)
def save(reference: str) -> int:
    Order.objects.create(reference=reference)
    return _backend()


@tenuto.activity(**ONCE)
async def meet(reference: str) -> int:
    await Order.objects.acreate(reference=reference)
    await sync_to_async(together.wait)(20)
    return await sync_to_async(_backend)()


def _surroundings():
    return {
        "context": dict(tenuto.current_context()),
        "language": translation.get_language(),
        "time_zone": timezone.get_current_timezone_name(),
        "word": gettext_lazy("Monday"),
    }


@tenuto.activity(**ONCE)
def look() -> dict:
    return _surroundings()


@tenuto.activity(**ONCE)
async def look_async() -> dict:
    return await sync_to_async(_surroundings)()


@tenuto.activity(**ONCE)
def label(text: str, size: Size) -> str:
    return f"{text} {size.label}"


@tenuto.activity(**ONCE, transactional=True, non_retryable=LookupError)
def copy(fail: bool) -> bool:
    Order.objects.create(reference="copy")
    if fail:
        raise LookupError
    return Order.objects.filter(reference="the test's").exists()


@tenuto.activity(**ONCE)
async def copy_async() -> bool:
    await Order.objects.acreate(reference="copy")
    return await Order.objects.filter(reference="the test's").aexists()
