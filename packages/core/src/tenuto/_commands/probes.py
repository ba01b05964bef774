"""`--health` and `--metrics`."""

import logging
import math
import re
import socket
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

from tenuto._app.application import Application, Health
from tenuto._base.errors import ConfigurationError
from tenuto._base.settings.fields import Address, parse_address
from tenuto._inspection.outbox import open_tables, total

logger = logging.getLogger("tenuto.worker")

_GAUGE_SECONDS = 5


def listen_address(text: str) -> Address:
    """Parse HOST:PORT. The host defaults to loopback."""
    host, _, port = text.rpartition(":")
    try:
        return parse_address(f"{host or '127.0.0.1'}:{int(port)}")
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not HOST:PORT or PORT") from None


def serving_health(address: Address, health: Callable[[], Health]) -> AbstractContextManager[None]:
    def answer(path: str) -> tuple[HTTPStatus, str]:
        status = HTTPStatus({True: 200, False: 503, None: 404}[health()._asdict().get(path)])
        return status, f"{status.phrase}\n"

    return _serving("--health", address, answer)


def serving_merged_metrics(
    address: Address, ports: Callable[[], Mapping[int, int]]
) -> AbstractContextManager[None]:
    """Serve several workers' metrics, given their ports by process id, which becomes a label."""

    def answer(path: str) -> tuple[HTTPStatus, str]:
        families: dict[str, dict[str, None]] = {}
        for pid, port in ports().items():
            family: dict[str, None] = {}
            for line in filter(None, _metrics_at(port).splitlines()):
                if line.startswith("#"):
                    family = families.setdefault(line.split()[2], {})
                    family[line] = None
                else:
                    family[_labelled(line, f'process="{pid}"')] = None
        return HTTPStatus.OK, "".join(f"{line}\n" for each in families.values() for line in each)

    return _serving("--metrics", address, answer)


def _metrics_at(port: int) -> str:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=2)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()
    return ""  # The worker has just exited.


def _labelled(sample: str, label: str) -> str:
    name, rest = re.split(r"(?=[{ ])", sample, maxsplit=1)
    return f"{name}{{{label},{rest[1:]}" if rest.startswith("{") else f"{name}{{{label}}}{rest}"


@contextmanager
def _serving(
    option: str, address: Address, answer: Callable[[str], tuple[HTTPStatus, str]]
) -> Iterator[None]:
    class Probes(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            status, text = answer(self.path.partition("?")[0].strip("/"))
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

    try:
        server = Server((address.host, address.port), Probes)
    except OSError as error:
        raise ConfigurationError(f"{option} can't listen on {address}: {error.strerror}") from None
    with server:
        Thread(target=server.serve_forever, args=(0.1,), name="tenuto-health", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def metrics_runtime(app: Application, address: Address) -> Runtime:
    if "runtime" in app.settings.client_options:
        raise ConfigurationError("--metrics conflicts with `runtime` in client_options.")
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
        meter.create_gauge_float("tenuto_outbox_other_namespaces", "Requests for other namespaces"),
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
