import asyncio

from temporalio import workflow

import tenuto
from trips.activities import book, cancel, most_travellers, quote
from trips.models import Itinerary, Kind, Quote, Trip
from trips.suppliers import OFFERS


async def cheapest(kind: Kind) -> Quote:
    quotes = await asyncio.gather(*(quote.execute(kind, supplier) for supplier in OFFERS[kind]))
    return min(quotes, key=lambda each: each.price)


async def quickest(kind: Kind) -> Quote:
    asked = [quote.start(kind, supplier) for supplier in OFFERS[kind]]
    answered, rest = await workflow.wait(asked, return_when=asyncio.FIRST_COMPLETED)
    for slower in rest:
        slower.cancel()
    return await answered[0]


@workflow.defn
class BookTrip:
    """Holds a hotel and a car, and books the flight once the traveller confirms."""

    @workflow.init
    def __init__(self, trip: Trip) -> None:
        self.plan = Itinerary(trip=trip)
        self.limit = 0
        self.is_confirmed = False

    @workflow.run
    async def run(self, trip: Trip) -> Itinerary:
        self.limit = await most_travellers.execute_local()
        hotel, car = await asyncio.gather(cheapest("hotel"), quickest("car"))
        async with tenuto.Saga() as saga:
            saga.add_compensation(self.mark_undone)
            await self.reserve(saga, hotel)
            await self.reserve(saga, car)
            self.plan.stage = "held"
            await workflow.wait_condition(lambda: self.is_confirmed)
            flight = await cheapest("flight")
            flight.price *= trip.travellers
            await self.reserve(saga, flight)
        self.plan.stage = "confirmed"
        return self.plan

    @workflow.update
    def set_travellers(self, count: int) -> Itinerary:
        self.plan.trip.travellers = count
        return self.plan

    @set_travellers.validator
    def check_travellers(self, count: int) -> None:
        if self.is_confirmed or not 1 <= count <= self.limit:
            raise ValueError(f"Until it is confirmed, a trip can have 1 to {self.limit} travellers")

    @workflow.signal
    def confirm(self) -> None:
        self.is_confirmed = True

    @workflow.query
    def itinerary(self) -> Itinerary:
        return self.plan

    async def reserve(self, saga: tenuto.Saga, chosen: Quote) -> None:
        id = workflow.info().workflow_id
        saga.add_compensation(cancel, id, chosen.kind)
        await book.execute(id, chosen, self.plan.trip.city)
        self.plan.booked.append(chosen)

    async def mark_undone(self) -> None:
        self.plan.booked, self.plan.stage = [], "undone"
