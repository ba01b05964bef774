from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal


@dataclass
class Terms:
    card: str
    price: Decimal = Decimal("9.00")
    day: timedelta = timedelta(days=1)
    in_trial: bool = True
