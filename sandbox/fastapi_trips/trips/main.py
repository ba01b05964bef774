"""A travel agency for trying Tenuto on one machine. It has no users, so it authorises nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

import tenuto
from tenuto_fastapi import SyncTemporalClient, Temporal, TemporalClient
from tenuto_fastapi.http import (
    add_error_handlers,
    dashboard_router,
    events_response,
    start_response,
    start_schema,
    status_response,
    status_schema,
)
from trips.activities import pass_on_wish
from trips.models import Itinerary, Trip
from trips.suppliers import SuppliersDependency
from trips.workflows import TOO_LATE, BookTrip

app = FastAPI(title="Trips")
temporal = Temporal(app, modules=["trips"], task_queue="trips", worker=True)
add_error_handlers(app)
# A real app checks here that the user is on its staff.
app.include_router(dashboard_router(authorize=lambda: True, may_act=lambda: True), prefix="/ops")
app.mount("/static", StaticFiles(directory=Path(__file__).parents[2] / "static"))


@app.get("/", include_in_schema=False)
def home() -> FileResponse:
    return FileResponse(Path(__file__).with_name("home.html"))


@app.post("/trips", **start_schema(Itinerary))
async def plan(request: Request, trip: Trip) -> Response:
    return await start_response(
        request, BookTrip.run, trip, wait=0, user="guest", status_url="/trips/{}/status".format
    )


@app.get("/trips/{id}/status", **status_schema(Itinerary))
async def status(request: Request, id: str) -> Response:
    return await status_response(request, id)


@app.get("/trips/{id}/events")
async def events(request: Request, id: str) -> Response:
    return await events_response(request, id)


@app.get("/trips/{id}")
def show(id: str, client: SyncTemporalClient, suppliers: SuppliersDependency) -> dict[str, Any]:
    itinerary = client.get_workflow_handle(id).query(BookTrip.itinerary)
    return itinerary.model_dump(mode="json") | {"records": suppliers.records(id)}


@app.post("/trips/{id}/travellers")
async def change(id: str, count: Annotated[int, Body()], client: TemporalClient) -> Itinerary:
    with while_open():
        return await client.get_workflow_handle(id).execute_update(BookTrip.set_travellers, count)


@app.post("/trips/{id}/confirm")
async def confirm(id: str, client: TemporalClient) -> None:
    with while_open():
        await client.get_workflow_handle(id).execute_update(BookTrip.confirm)


@app.post("/trips/{id}/wish", status_code=202)
async def wish(id: str, text: Annotated[str, Body(max_length=200)], client: TemporalClient) -> None:
    """The suppliers hear of it once the traveller has stopped changing it."""
    if (await client.get_workflow_handle(id).query(BookTrip.itinerary)).stage == "undone":
        raise tenuto.Refusal(TOO_LATE)
    await pass_on_wish.with_options(id=f"wish-{id}", debounce=60).aenqueue(id, text)


@contextmanager
def while_open() -> Iterator[None]:
    try:
        yield
    except tenuto.WorkflowNotFoundError:
        raise tenuto.Refusal(TOO_LATE) from None
