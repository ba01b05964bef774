import asyncio

from temporalio import workflow

import tenuto
from trips.activities import book, cancel, most_travellers, quote
from trips.models import Itinerary, Kind, Quote, Trip
from trips.suppliers import OFFERS

TOO_LATE = "This trip can no longer be changed."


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

    @workflow.run
    async def run(self, trip: Trip) -> Itinerary:
        async with tenuto.Saga() as saga:
            saga.add_compensation(self.mark_undone)
            self.limit = await most_travellers.execute_local()
            self.require_room(trip.travellers)
            tenuto.publish(f"Asking for offers in {trip.city}.")
            for chosen in await asyncio.gather(cheapest("hotel"), quickest("car")):
                await self.reserve(saga, chosen)
            self.plan.stage = "held"
            tenuto.publish("Both are held until you confirm.")

            await workflow.wait_condition(lambda: self.plan.stage == "confirming")
            flight = await cheapest("flight")
            flight.price *= self.plan.trip.travellers
            await self.reserve(saga, flight)
        self.plan.stage = "confirmed"
        return self.plan

    @workflow.update
    def set_travellers(self, count: int) -> Itinerary:
        self.plan.trip.travellers = count
        tenuto.publish(f"Changed the travellers to {count}.")
        return self.plan

    @set_travellers.validator
    def check_travellers(self, count: int) -> None:
        self.require_held()
        self.require_room(count)

    @workflow.update
    def confirm(self) -> None:
        self.plan.stage = "confirming"
        tenuto.publish("Confirmed, so the flight is being booked.")

    @confirm.validator
    def require_held(self) -> None:
        if self.plan.stage != "held":
            is_early = self.plan.stage == "quoting"
            raise tenuto.Refusal("The offers are not in yet." if is_early else TOO_LATE)

    @workflow.query
    def itinerary(self) -> Itinerary:
        return self.plan

    def require_room(self, count: int) -> None:
        if not 1 <= count <= self.limit:
            raise tenuto.Refusal(f"A trip can have 1 to {self.limit} travellers.")

    async def reserve(self, saga: tenuto.Saga, chosen: Quote) -> None:
        id = workflow.info().workflow_id
        saga.add_compensation(cancel, id, chosen.kind)
        await book.execute(id, chosen, self.plan.trip.city)
        self.plan.booked.append(chosen)

    async def mark_undone(self) -> None:
        self.plan.booked, self.plan.stage = [], "undone"
