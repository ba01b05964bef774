from datetime import timedelta
from decimal import Decimal

from dependency_injector.wiring import Provide
from django.db.models import Sum
from django.utils import timezone

import tenuto
from shop.containers import Container
from shop.gateway import CardDeclinedError, Gateway
from shop.models import Entry, Order, Payment


@tenuto.activity(start_to_close_timeout=10, transactional=True)
def note(subject: str, text: str) -> None:
    Entry.objects.create(subject=subject, text=text)


@tenuto.activity(start_to_close_timeout=10, transactional=True, non_retryable=Order.DoesNotExist)
def reserve(order_id: int) -> Decimal:
    order = Order.objects.get(pk=order_id)
    note(order.workflow_id, "reserved")
    return order.amount


@tenuto.activity(start_to_close_timeout=30)
def charge(
    subject: str, card: str, amount: Decimal, gateway: Gateway = Provide[Container.gateway]
) -> None:
    try:
        gateway.charge(card, amount, key=tenuto.idempotency_key())
    except CardDeclinedError as error:
        raise tenuto.Refusal(f"{error}.") from None
    note(subject, f"charged {amount}")


@tenuto.activity(start_to_close_timeout=10, transactional=True)
def dispatch(order_id: int, tracking: str) -> None:
    order = Order.objects.get(pk=order_id)
    order.tracking = tracking
    order.save()
    note(order.workflow_id, "shipped")


@tenuto.activity(start_to_close_timeout=30)
def pay_out(subject: str, amount: Decimal, gateway: Gateway = Provide[Container.gateway]) -> None:
    gateway.pay_out(amount, key=tenuto.idempotency_key())
    note(subject, f"paid out {amount}")


@tenuto.activity(start_to_close_timeout=60)
def total_takings() -> Decimal:
    recent = Payment.objects.filter(made__gte=timezone.now() - timedelta(days=1))
    return round(recent.aggregate(total=Sum("amount", default=0))["total"], 2)


@tenuto.activity(
    start_to_close_timeout=600, max_attempts=3, semaphore=tenuto.Semaphore("exports", 3)
)
def export_orders(customer: str) -> str:
    orders, lines = Order.objects.filter(customer=customer), []
    for order in orders:
        lines.append(f"{order}: {order.amount}")
        tenuto.set_progress(len(lines), len(orders))
    tenuto.publish(f"Orders exported: {len(lines)}.")
    return "\n".join(lines)
