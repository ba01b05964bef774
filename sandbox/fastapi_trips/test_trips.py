import pytest
from fastapi.testclient import TestClient

from trips.main import app, temporal


@pytest.fixture
def temporal_app(monkeypatch, tmp_path):
    monkeypatch.setenv("SANDBOX_DATA", str(tmp_path))
    monkeypatch.setenv("TRIPS_MOST_TRAVELLERS", "3")
    return temporal


@pytest.fixture
def http(temporal_env):
    with TestClient(app) as client:
        yield client


def hold(http, temporal_env, city):
    url = f"/trips/{http.post('/trips', json={'city': city}).json()['id']}"
    temporal_env.advance()
    return url


def test_the_cheapest_hotel_the_quickest_car_and_a_changed_flight(http, temporal_env):
    url = hold(http, temporal_env, "Lisbon")
    assert [http.post(f"{url}/travellers", json=count).status_code for count in (4, 3)] == [
        422,
        200,
    ]
    http.post(f"{url}/confirm")
    temporal_env.advance()
    booked = http.get(f"{url}/status").json()["result"]["booked"]
    assert [(each["supplier"], each["price"]) for each in booked] == [
        ("Station", "90"),
        ("Swift", "45"),
        ("Skylark", "630"),
    ]


@pytest.mark.parametrize(("ending", "status"), [("no flight", "failed"), ("cancelled", "canceled")])
def test_a_trip_that_falls_through_is_undone_in_reverse(http, temporal_env, ending, status):
    url = hold(http, temporal_env, "Atlantis")
    if ending == "no flight":
        http.post(f"{url}/confirm")
    else:
        temporal_env.client.get_workflow_handle(temporal_env.started[0].id).cancel()
    temporal_env.advance()
    assert http.get(url).json()["records"] == [
        "booked hotel",
        "booked car",
        "cancelled car",
        "cancelled hotel",
    ]
    assert http.get(f"{url}/status").json()["status"] == status


def test_only_the_last_wish_is_passed_on(http, temporal_env):
    url = hold(http, temporal_env, "Lisbon")
    for wish in ("a sea view", "a quiet room"):
        assert http.post(f"{url}/wish", json=wish).status_code == 202
    temporal_env.advance(61)
    assert http.get(url).json()["records"][2:] == ["wished for a quiet room"]


def test_the_limit_and_the_stage_are_kept_with_a_reason(http, temporal_env):
    id = http.post("/trips", json={"city": "Lisbon", "travellers": 4}).json()["id"]
    temporal_env.advance()
    assert http.get(f"/trips/{id}/status").json()["detail"] == "A trip can have 1 to 3 travellers."
    for action, body in (("confirm", None), ("travellers", 2), ("wish", "a view")):
        refusal = http.post(f"/trips/{id}/{action}", json=body)
        assert refusal.json() == {"detail": "This trip can no longer be changed."}
