"""The child's side."""

import asyncio
import functools
import gc
import logging
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from temporalio.api.failure.v1 import Failure
from temporalio.converter import DefaultFailureConverter

from tenuto._app.application import Application
from tenuto._base.loops import run_despite_exits
from tenuto._injection.lifetime import Lifetime
from tenuto._sdk.activities import completes_later
from tenuto._sdk.bridge import Start
from tenuto._worker.attempt import current_attempt
from tenuto._worker.debugging import prompts
from tenuto._worker.detached import Detached
from tenuto._worker.monitor import AttemptMonitor
from tenuto._worker.preparation import prepare_the_process
from tenuto._worker.processes.fork_server import ForkServer
from tenuto._worker.processes.messages import AtAPrompt, Channel, Failed, Heartbeat, Returned, Work
from tenuto._worker.processes.output import unbuffer
from tenuto._worker.reporting import report_failure
from tenuto._worker.runner import ActivityRunner

_servers: WeakKeyDictionary[Application, ForkServer] = WeakKeyDictionary()
_inherited: list[object] = []
_gathering: list[logging.Handler] = []


@contextmanager
def fork_server_for(app: Application) -> Iterator[ForkServer | None]:
    """The app's fork server, if an activity needs one. Enter it before the SDK has threads."""
    if app in _servers or not any(each.behaviour.process for each in app.registry.activities):
        yield _servers.get(app)
        return
    server = ForkServer(functools.partial(_forget_the_worker, app), functools.partial(_run, app))
    _servers[app] = server
    try:
        yield server
    finally:
        del _servers[app]
        server.close()


def _forget_the_worker(app: Application) -> None:
    app.is_worker_process, app.latest_worker = True, None
    app.framework.after_fork()
    gc.unfreeze()
    _inherited.extend(gc.get_objects())
    _gathering.extend(unbuffer(_inherited))
    if sqlalchemy := sys.modules.get("sqlalchemy"):
        for each in _inherited:
            if issubclass(type(each), sqlalchemy.Engine):
                each.dispose(close=False)  # type: ignore[attr-defined]
    gc.freeze()
    prepare_the_process()


def _run(app: Application, end: socket.socket) -> None:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    run_despite_exits(loop, loop.create_task(_serve(app, end)))


async def _serve(app: Application, end: socket.socket) -> None:
    channel, lifetime, thread = await Channel.over(end), Lifetime(), ThreadPoolExecutor(1)
    sdk, instances = app.connection.client, dict[type, object]()
    converter = sdk.data_converter.payload_converter
    known: dict[str, Detached] = {}

    def hold_here_and_in_the_worker() -> None:
        if attempt := current_attempt.get(None):
            attempt.is_held = True
        channel.send(AtAPrompt())

    prompts.tell = hold_here_and_in_the_worker

    async def detach(name: str, work: Work) -> Detached:
        record = app.registry.activities_by_name[name]
        runner = ActivityRunner(app, record, app.wiring.needs[name], instances)
        await runner.prepare(lifetime)
        monitor = AttemptMonitor(app, work.size_limit, report_failure, may_shrink=work.may_shrink)
        detached = Detached(runner, monitor, sdk, thread)
        detached.on_heartbeat = lambda *details: channel.send(
            Heartbeat(converter.to_payloads(details))
        )
        return detached

    async with app.framework.worker_scope(), lifetime.on_loop:
        while isinstance(work := await channel.receive(), Work):
            start = Start.FromString(work.start)
            if (name := start.activity_type) not in known:
                known[name] = await detach(name, work)
            reply: Returned | Failed = Failed(None)
            try:
                reply = Returned(await known[name].run(start, work.info))
            except BaseException as error:
                if not completes_later(error):
                    reply = Failed(failure := Failure())
                    DefaultFailureConverter().to_failure(error, converter, failure)
            for each in (sys.stdout, *_gathering):  # It may be killed at any time from now on.
                each.flush()
            channel.send(reply)
