from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

Kind = Literal["hotel", "car", "flight"]


class Trip(BaseModel):
    city: str = Field(min_length=1, max_length=100, description="No flight goes to Atlantis")
    travellers: int = Field(default=1, ge=1)


class Quote(BaseModel):
    kind: Kind
    supplier: str
    price: Decimal


class Itinerary(BaseModel):
    trip: Trip
    booked: list[Quote] = []
    stage: Literal["quoting", "held", "confirming", "confirmed", "undone"] = "quoting"
