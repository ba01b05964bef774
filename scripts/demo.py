"""`./dev demo`: a tour of the sandbox apps. It exits 0 only if all that it says has held."""

import io
import signal
import uuid

import httpx2
from PIL import Image

from scripts.processes import wait_until
from scripts.sandbox import Media, Shop, Trips, sandbox


def say(text):
    print(f"  {text}", flush=True)


def browser(app):
    headers = {"Accept": "application/json"}
    return httpx2.Client(base_url=app.url, headers=headers, timeout=60, trust_env=False)


def watch(http, url, condition):
    """GET until the answer meets the condition."""
    seen = []

    def look():
        seen[:] = [http.get(url).raise_for_status().json()]
        return condition(seen[0])

    wait_until(look, lambda: f"a change at {url}, which says {seen}")
    return seen[0]


def expect(what, found, wanted):
    if found != wanted:
        raise SystemExit(f"FAILED: {what} should be {wanted}, and is {found}")
    say(f"{what}: {found}")


def replace_worker(app):
    say(f"SIGKILL to the worker, process {app.worker.pid}")
    app.worker.kill()
    app.start_worker()
    say(f"A new worker is up, process {app.worker.pid}. Temporal hands over within ten seconds.")


def tour_shop(shop, http):
    def post(url, **form):
        return http.post(
            url,
            data=form | {"token": uuid.uuid4().hex},
            headers={"X-CSRFToken": http.cookies["csrftoken"]},
        ).headers["Location"]

    http.get("/")
    order = post("/orders", customer="ada", card="4242", amount="20")
    say(f"POST /orders saved {order} and its workflow in one transaction")
    paid = watch(http, order, lambda facts: facts["stage"] == "paid")
    expect(
        "It is paid, and the journal",
        paid["journal"],
        ["reserved", "charged 20.00"],
    )
    replace_worker(shop)
    post(order, tracking="T-1")
    say("POST signalled that it is shipped")
    shipped = watch(http, order, lambda facts: facts["stage"] == "shipped")
    expect("Each step ran once", shipped["journal"], ["reserved", "charged 20.00", "shipped"])

    say("A subscription with a bad card, where a day lasts 0.5 s")
    subscription = post("/subscriptions", customer="ada", card="0002")
    watch(http, subscription, lambda facts: facts["stage"] == "grace")
    post(subscription, card="4242")
    say("The trial ended, the charge failed, and a new card came in the grace period")
    watch(http, subscription, lambda facts: len(facts["journal"]) == 2)
    post(subscription)
    ended = watch(http, subscription, lambda facts: facts["stage"] == "cancelled")
    expect(
        "It renewed, and was cancelled",
        ended["journal"],
        ["charged 9.00"] * 2 + ["access closed: cancelled"],
    )


def tour_trips(trips, http):
    def plan(city):
        url = f"/trips/{http.post('/trips', json={'city': city}).json()['id']}"
        say(f"POST /trips planned a trip to {city}")
        held = watch(http, url, lambda facts: facts["stage"] == "held")
        expect("A query says that it is held, and the suppliers have", held["records"], booked)
        return url

    booked = ["booked hotel", "booked car"]
    lisbon = plan("Lisbon")
    replace_worker(trips)
    http.post(f"{lisbon}/confirm").raise_for_status()
    say("POST sent the confirmation")
    result = watch(http, f"{lisbon}/status", lambda facts: facts["status"] == "completed")["result"]
    expect(
        "The result",
        [each["supplier"] for each in result["booked"]],
        ["Station", "Swift", "Skylark"],
    )
    expect("Each step ran once", http.get(lisbon).json()["records"], [*booked, "booked flight"])

    atlantis = plan("Atlantis")
    http.post(f"{atlantis}/confirm").raise_for_status()
    undone = watch(http, atlantis, lambda facts: facts["stage"] == "undone")
    expect(
        "The flight failed, and the saga undid the rest",
        undone["records"][2:],
        ["cancelled car", "cancelled hotel"],
    )


def tour_media(media, http):
    Image.effect_mandelbrot((1600, 1200), (-2, -1.2, 1, 1.2), 50).save(png := io.BytesIO(), "PNG")
    picture = http.post("/pictures", files={"picture": png.getvalue()}).headers["Location"]
    say("POST /pictures uploaded a picture")
    widths = [64, 160, 320, 640, 1280]
    resized = watch(http, picture, lambda facts: facts["widths"] == widths)
    expect("One worker made the widths", resized["widths"], widths)
    replace_worker(media)
    http.post(picture)
    say("POST signalled the approval")
    expect(
        "It is public, and each size was made once",
        watch(http, picture, lambda facts: facts["stage"] == "public")["widths"],
        widths,
    )


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it too cleans up.
    tours = [
        ("Django shop", Shop, tour_shop),
        ("FastAPI trips", Trips, tour_trips),
        ("Flask media", Media, tour_media),
    ]
    with sandbox(SHOP_DAY_SECONDS="0.5") as (server, start):
        print(f"Temporal is running at {server.address}")
        for title, kind, tour in tours:
            print(f"\n{title}", flush=True)
            app = start(kind)
            with browser(app) as http:
                tour(app, http)
    print("\nAll of it held.")


if __name__ == "__main__":
    main()
