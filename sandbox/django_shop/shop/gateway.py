from decimal import Decimal

from shop.models import Payment


class CardDeclinedError(Exception):
    pass


class Gateway:
    """Stands in for a payment provider. It declines cards that end in 0002."""

    def charge(self, card: str, amount: Decimal, *, key: str) -> None:
        if card.endswith("0002"):
            raise CardDeclinedError(f"The card ending in {card[-4:]} was declined")
        Payment.objects.get_or_create(key=key, defaults={"amount": amount})

    def pay_out(self, amount: Decimal, *, key: str) -> None:
        Payment.objects.get_or_create(key=key, defaults={"amount": -amount})
