import uuid

from django.db import models


class Order(models.Model):
    token = models.UUIDField(unique=True, default=uuid.uuid4, editable=False)
    customer = models.CharField(max_length=50, db_index=True)
    amount = models.DecimalField(max_digits=9, decimal_places=2)
    tracking = models.CharField(max_length=100, blank=True)

    def __str__(self) -> str:
        return f"Order {self.pk} for {self.customer}"

    @property
    def workflow_id(self) -> str:
        return f"order-{self.pk}"


class Transfer(models.Model):
    """What a seller is owed. The row outlasts its payout, so that a repeat is never paid again."""

    seller = models.CharField(max_length=50)
    reference = models.CharField(max_length=50)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["seller", "reference"], name="once")]


class Entry(models.Model):
    """A line in the shop's journal, on an order, a subscription or a payout."""

    subject = models.CharField(max_length=100, db_index=True)
    text = models.CharField(max_length=200)

    class Meta:
        ordering = ["pk"]


class Payment(models.Model):
    """What the payment provider would keep on its side. A payout is negative."""

    key = models.CharField(max_length=36, unique=True)
    amount = models.DecimalField(max_digits=9, decimal_places=2)
    made = models.DateTimeField(auto_now_add=True)
