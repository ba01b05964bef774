"""What the dashboard's pages take, and what they ask of the server."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from benchmarks.app import jobs
from benchmarks.jobs import workers
from benchmarks.measuring import interleave, show, show_ratio, timed
from benchmarks.workers import each
from tenuto import ext
from tenuto._app.connection import Connection
from tenuto._dashboard import looks
from tenuto_django import temporal

_WATCHED_SECONDS = 40


def load(page):
    request = ext.DashboardRequest(page, {}, None, {}, None, None, False, "bench")
    assert ext.Dashboard.reply(temporal, request).status == 200


def first_load(page):
    """With nothing seen before, and no look still going on."""
    app = temporal._application
    for look in [*looks._looks.get(app.connection, {}).values()]:
        look.latest.result()
    looks.forget(app)
    return timed(lambda: load(page))


def calls_a_second(viewers):
    def watch(number):
        time.sleep(5 * number / viewers)
        for _ in range(_WATCHED_SECONDS // 5):
            time.sleep(max(5 - timed(lambda: load("")), 0))

    first_load("outbox")
    counting = patch.object(Connection, "call", autospec=True, side_effect=Connection.call)
    with counting as call, ThreadPoolExecutor(viewers) as pool:
        seconds = timed(lambda: [*pool.map(watch, range(viewers))])
    return call.call_count / seconds


def dashboard():
    with workers(0):
        _measure()


def _measure():
    def count():
        return temporal.client.count_workflows("WorkflowType = 'job:add_one'").count

    each(lambda number: temporal.aclient.enqueue(jobs.add_one, number), range(10_000))
    while count() < 10_000:
        time.sleep(1)
    contenders = {name: lambda name=name: first_load(name) for name in ("", "jobs", "work")}
    found = interleave(contenders | {"count": lambda: timed(count)}, rounds=5)
    show_ratio("the Overview with 10,000 open runs, against a count", found[""], found["count"])
    for title, name in (("the page of jobs", "jobs"), ("the list", "work")):
        show(f"  {title}", f"{statistics.median(found[name]) * 1000:.0f} ms")
    one, ten = calls_a_second(1), calls_a_second(10)
    show(
        "calls a second for ten viewers, against one",
        f"{ten / one:.2f}x, {ten:.0f} against {one:.0f}",
    )
