"""`--health` and `--metrics`."""

import logging
import math
import socket
from argparse import ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

from tenuto._app.application import Application
from tenuto._base.errors import ConfigurationError
from tenuto._inspection.outbox import open_tables, total
from tenuto._settings.fields import Address, parse_address
from tenuto._worker.group import WorkerGroup

logger = logging.getLogger("tenuto.worker")

_GAUGE_SECONDS = 5


def listen_address(text: str) -> Address:
    """HOST:PORT. With no host, loopback."""
    host, _, port = text.rpartition(":")
    try:
        return parse_address(f"{host or '127.0.0.1'}:{int(port)}")
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not HOST:PORT or PORT") from None


@contextmanager
def serving_health(address: Address, group: WorkerGroup) -> Iterator[None]:
    class Probes(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            answer = group.health._asdict().get(self.path.partition("?")[0].strip("/"))
            status = HTTPStatus({True: 200, False: 503, None: 404}[answer])
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

    try:
        server = Server((address.host, address.port), Probes)
    except OSError as error:
        raise ConfigurationError(f"--health can't listen on {address}: {error.strerror}") from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), name="tenuto-health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def metrics_runtime(app: Application, address: Address) -> Runtime:
    if "runtime" in app.settings.client_options:
        raise ConfigurationError("--metrics makes the SDK's runtime, and client_options has one.")
    try:
        bound = Address(
            address.host if ":" in address.host else socket.gethostbyname(address.host),
            address.port,
        )
        return Runtime(telemetry=TelemetryConfig(metrics=PrometheusConfig(str(bound))))
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigurationError(f"--metrics can't listen on {address}: {error}") from None


@contextmanager
def gauging_the_outbox(app: Application, runtime: Runtime) -> Iterator[None]:
    meter, stop = runtime.metric_meter, Event()
    gauges = [
        meter.create_gauge_float("tenuto_outbox_depth", "Requests that wait to be sent"),
        meter.create_gauge_float("tenuto_outbox_failed", "Requests that need an operator"),
        meter.create_gauge_float("tenuto_outbox_oldest_age_seconds", "The longest wait"),
        meter.create_gauge_float("tenuto_outbox_other_namespaces", "Requests that it won't send"),
    ]
    is_readable = meter.create_gauge("tenuto_outbox_readable", "1 if the database answers")

    def measure() -> None:
        while app.databases and not stop.is_set():
            counts = None
            with suppress(Exception), open_tables(app) as tables:  # The relay says what is wrong.
                counts = total(tables)
            is_readable.set(int(counts is not None))
            for gauge, value in zip(gauges, counts or [math.nan] * len(gauges), strict=True):
                gauge.set(float(value))
            stop.wait(_GAUGE_SECONDS)

    Thread(target=measure, name="tenuto-gauges", daemon=True).start()
    try:
        yield
    finally:
        stop.set()
