"""A real Temporal server on this machine, for development and tests."""

import asyncio
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment

from tenuto._app.application import Application
from tenuto._app.runtimes import process_runtime, using_the_runtime
from tenuto._base.clocks import monotonic
from tenuto._base.errors import ConfigurationError
from tenuto._base.loops import run_blocking
from tenuto._base.settings.endpoint import Endpoint
from tenuto._base.settings.fields import Address
from tenuto._worker.checks.server import FAIRNESS_FLAGS, missing_search_attributes

STATE_DIRECTORY = Path(".temporal")
_START_SECONDS = 60
_STOP_AT_THE_END = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 15)"
FAST_SETTINGS = {
    # A worker gets its workflow's next activity with the reply.
    "system.enableActivityEagerExecution": "true",
    # By default, each step waits for a queue that is read 20 times a second.
    "history.transferProcessorMaxPollRPS": "10000",
    "history.timerProcessorMaxPollRPS": "10000",
    # And a task may wait in one partition while the worker polls another.
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
}
# By default, each step waits for the disk. This way, a power cut may lose the last ones.
FAST_FILE = ("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL")


def as_flags(settings: Mapping[str, str]) -> list[str]:
    return [f"--dynamic-config-value={name}={value}" for name, value in settings.items()]


@contextmanager
def dev_server(endpoint: Endpoint) -> Iterator[None]:
    """Start one with its UI and lasting state, unless one is there already."""
    if is_listening(endpoint.address):
        yield
        return
    STATE_DIRECTORY.mkdir(exist_ok=True)
    STATE_DIRECTORY.chmod(0o700)  # Its database has every payload.
    (STATE_DIRECTORY / ".gitignore").write_text("*\n")
    stem = STATE_DIRECTORY / f"server-{endpoint.address.port}"
    options = [f"--db-filename={stem}.db", *FAST_FILE, f"--namespace={endpoint.namespace}"]
    with local_server(endpoint.address, options, log=stem.with_suffix(".log")):
        yield


@contextmanager
def local_server(address: Address, options: Sequence[str], *, log: Path) -> Iterator[None]:
    host = "127.0.0.1" if address.host == "localhost" else address.host
    command = [
        find_server(),
        "server",
        "start-dev",
        f"--ip={host}",
        f"--port={address.port}",
        *(f"--dynamic-config-value={flag}" for flag in FAIRNESS_FLAGS),
        *as_flags(FAST_SETTINGS),
        *options,
    ]
    with log.open("wb") as output:
        # In a session of its own, Ctrl-C misses it, and it outlasts the worker's shutdown.
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    # It reads a pipe that closes when this process ends, even by SIGKILL.
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _STOP_AT_THE_END, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        deadline = monotonic() + _START_SECONDS
        while not (is_listening(address) and run_blocking(_answers(address))):
            if process.poll() is not None or monotonic() > deadline:
                said = log.read_text(errors="replace").strip()[-1000:]
                raise ConfigurationError(f"The Temporal server did not start on {address}: {said}")
            time.sleep(0.05)
        yield
    finally:
        with keeper:
            keeper.kill()
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def find_server() -> str:
    """`temporal` on PATH, or else the SDK's download of it."""
    if on_path := shutil.which("temporal"):
        return on_path
    downloads = Path.home() / ".cache" / "tenuto"
    pattern = "temporal-cli-*[0-9]" + (".exe" if sys.platform == "win32" else "")
    if not any(downloads.glob(pattern)):
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            asyncio.run(_download(downloads))
        except RuntimeError as error:
            raise ConfigurationError(
                "`temporal` is not on PATH, and the SDK could not download it. Install Temporal's "
                f"CLI, with Homebrew or as temporalio-cli from conda-forge. ({error})"
            ) from None
    return str(max(downloads.glob(pattern)))


async def _answers(address: Address) -> bool:
    try:
        with using_the_runtime():
            await Client.connect(str(address), runtime=process_runtime())
    except RuntimeError:  # It listens a moment before it is ready.
        return False
    return True


async def _download(directory: Path) -> None:
    # The SDK downloads only on the way to starting one, which it would put in our session.
    server = await WorkflowEnvironment.start_local(download_dest_dir=str(directory))
    await server.shutdown()


def is_listening(address: Address) -> bool:
    try:
        socket.create_connection((address.host, address.port), timeout=1).close()
    except OSError:
        return False
    return True


async def create_search_attributes(app: Application) -> None:
    if missing := await missing_search_attributes(app):
        request = AddSearchAttributesRequest(
            namespace=app.connection.endpoint.namespace,
            search_attributes={key.name: key.indexed_value_type for key in missing},  # type: ignore[misc]
        )
        await app.connection.operator_service.add_search_attributes(request)
