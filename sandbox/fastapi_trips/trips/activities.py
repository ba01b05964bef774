import os

import tenuto
from trips import suppliers
from trips.models import Kind, Quote
from trips.suppliers import SoldOutError, SuppliersDependency


@tenuto.activity(start_to_close_timeout=5)
def most_travellers() -> int:
    return int(os.environ.get("TRIPS_MOST_TRAVELLERS", 6))


@tenuto.activity(start_to_close_timeout=30, auto_heartbeat=True, heartbeat_timeout=2)
async def quote(kind: Kind, supplier: str) -> Quote:
    return await suppliers.ask(kind, supplier)


@tenuto.activity(start_to_close_timeout=30, rate_limit="10/s")
def book(
    trip_id: str, chosen: Quote, city: str, systems: SuppliersDependency = tenuto.INJECTED
) -> None:
    try:
        systems.book(trip_id, chosen, city)
    except SoldOutError as error:
        raise tenuto.Refusal(f"{error}.") from None
    tenuto.publish(f"Booked the {chosen.kind} with {chosen.supplier} for {chosen.price}.")


@tenuto.activity(start_to_close_timeout=30)
def cancel(trip_id: str, kind: Kind, systems: SuppliersDependency = tenuto.INJECTED) -> None:
    if systems.cancel(trip_id, kind):
        tenuto.publish(f"Cancelled the {kind}.")


@tenuto.activity(start_to_close_timeout=30, max_attempts=5)
def pass_on_wish(trip_id: str, wish: str, systems: SuppliersDependency = tenuto.INJECTED) -> None:
    systems.note_wish(trip_id, wish)
