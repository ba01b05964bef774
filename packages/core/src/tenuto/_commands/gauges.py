"""The gauges of `--metrics`, which a worker reads from the database and from the server."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from temporalio.common import MetricMeter

from tenuto._app.application import Application
from tenuto._base.loops import run_blocking
from tenuto._features.limits.pauses import paused_activities
from tenuto._inspection.outbox import open_tables, total
from tenuto._inspection.queues import queues_of
from tenuto._inspection.selection import Selection

_OUTBOX_SECONDS = 5
_SERVER_SECONDS = 15


@contextmanager
def gauging(app: Application, meter: MetricMeter) -> Iterator[None]:
    stop = Event()

    def repeat(measure: Callable[[], None], seconds: float) -> None:
        while not stop.is_set():
            measure()
            stop.wait(seconds)

    measures = [(_of_the_server(app, meter), _SERVER_SECONDS)]
    measures += [(_of_the_outbox(app, meter), _OUTBOX_SECONDS)] if app.databases else []
    for each in measures:
        Thread(target=repeat, args=each, name="tenuto-gauges", daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _of_the_outbox(app: Application, meter: MetricMeter) -> Callable[[], None]:
    gauges = [
        meter.create_gauge_float("tenuto_outbox_depth", "Requests that wait to be sent"),
        meter.create_gauge_float("tenuto_outbox_failed", "Requests that need an operator"),
        meter.create_gauge_float("tenuto_outbox_oldest_age_seconds", "The longest wait"),
        meter.create_gauge_float("tenuto_outbox_other_namespaces", "Requests for other namespaces"),
    ]
    is_readable = meter.create_gauge("tenuto_outbox_readable", "1 if the database answers")

    def measure() -> None:
        counts = None
        with suppress(Exception), open_tables(app) as tables:  # The relay says what is wrong.
            counts = total(tables)
        is_readable.set(int(counts is not None))
        for gauge, value in zip(gauges, counts or [math.nan] * len(gauges), strict=True):
            gauge.set(float(value))

    return measure


def _of_the_server(app: Application, meter: MetricMeter) -> Callable[[], None]:
    backlog = meter.create_gauge("tenuto_queue_backlog", "Tasks that wait for a worker")
    oldest = meter.create_gauge_float("tenuto_queue_oldest_age_seconds", "The longest wait")
    workers = meter.create_gauge("tenuto_queue_workers", "Processes that poll the queue")
    failed = meter.create_gauge("tenuto_failed_jobs", "Failed jobs that nobody has dealt with")
    paused = meter.create_gauge("tenuto_paused_activities", "Activities that are paused")
    is_readable = meter.create_gauge("tenuto_server_readable", "1 if the server answers")

    async def ask() -> None:
        for queue in await queues_of(app):
            backlog.set(queue.backlog, label := {"queue": queue.name})
            oldest.set(float(queue.oldest_seconds), label)
            workers.set(queue.workers, label)
        failed.set(await Selection(app).count_failures())
        paused.set(len(await paused_activities(app)))

    def measure() -> None:
        try:
            run_blocking(ask())
        except Exception:  # The worker says what is wrong.
            is_readable.set(0)
        else:
            is_readable.set(1)

    return measure
