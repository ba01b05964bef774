"""Stands in for the booking systems of hotels, car firms and airlines."""

import asyncio
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from fastapi import Depends

from trips.models import Kind, Quote

# Each supplier's price, and how many seconds it takes to answer.
OFFERS: dict[Kind, dict[str, tuple[int, float]]] = {
    "hotel": {"Harbour": (140, 0), "Station": (90, 0.1), "Garden": (120, 0.05)},
    "car": {"Swift": (45, 0), "Thrifty": (30, 5)},
    "flight": {"Skylark": (210, 0)},
}


class SoldOutError(Exception):
    pass


class Suppliers:
    def __init__(self, records: sqlite3.Connection) -> None:
        self._records = records

    def book(self, trip_id: str, quote: Quote, city: str) -> None:
        if (quote.kind, city) == ("flight", "Atlantis"):
            raise SoldOutError(f"No flight goes to {city}")
        self._write(trip_id, f"booked {quote.kind}")

    def cancel(self, trip_id: str, kind: Kind) -> bool:
        """Returns whether there was such a booking."""
        if was_booked := f"booked {kind}" in self.records(trip_id):
            self._write(trip_id, f"cancelled {kind}")
        return was_booked

    def note_wish(self, trip_id: str, wish: str) -> None:
        self._write(trip_id, f"wished for {wish}")

    def records(self, trip_id: str) -> list[str]:
        rows = self._records.execute(
            "SELECT text FROM records WHERE trip = ? ORDER BY rowid", [trip_id]
        )
        return [text for (text,) in rows]

    def _write(self, trip_id: str, text: str) -> None:
        self._records.execute("INSERT INTO records VALUES (?, ?)", [trip_id, text])


async def ask(kind: Kind, supplier: str) -> Quote:
    price, seconds = OFFERS[kind][supplier]
    await asyncio.sleep(seconds)
    return Quote(kind=kind, supplier=supplier, price=Decimal(price))


def get_suppliers() -> Iterator[Suppliers]:
    path = Path(os.environ.get("SANDBOX_DATA", "."), "trips.sqlite3")
    with closing(sqlite3.connect(path, check_same_thread=False)) as records, records:
        records.execute("CREATE TABLE IF NOT EXISTS records (trip, text)")
        yield Suppliers(records)


SuppliersDependency = Annotated[Suppliers, Depends(get_suppliers)]
