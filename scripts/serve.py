"""`./dev serve`."""

import signal
from contextlib import suppress

from scripts.sandbox import Media, Shop, Trips, sandbox


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it too cleans up.
    with suppress(KeyboardInterrupt), sandbox(SHOP_DAY_SECONDS="10") as (server, start):
        print(f"Temporal's UI   http://127.0.0.1:{server.port + 1000}", flush=True)
        print(
            f"Django shop     {start(Shop).url}  (a day lasts ten seconds; log in as admin, admin)",
            flush=True,
        )
        print(f"FastAPI trips   {start(Trips).url}", flush=True)
        print(f"Flask media     {start(Media).url}\nCtrl-C stops them all.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
