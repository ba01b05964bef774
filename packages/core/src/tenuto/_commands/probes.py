"""`--health` and `--metrics`."""

import logging
import re
import socket
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from temporalio.runtime import PrometheusConfig, Runtime

from tenuto._app.application import Application, Health
from tenuto._app.runtimes import new_runtime
from tenuto._base.errors import ConfigurationError
from tenuto._base.settings.fields import Address, parse_address
from tenuto._worker.metrics import BUCKETS

logger = logging.getLogger("tenuto.worker")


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
        metrics = PrometheusConfig(str(bound), histogram_bucket_overrides=BUCKETS)
        return new_runtime(metrics)
    except (OSError, ValueError, RuntimeError) as error:
        raise ConfigurationError(f"--metrics can't listen on {address}: {error}") from None
