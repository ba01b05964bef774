"""`worker`: the process, its signals and its exit."""

import asyncio
import gc
import logging
import os
import socket
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from contextvars import Context
from datetime import timedelta
from threading import Event, Thread

from tenuto._app.application import Application
from tenuto._base.generics import Options
from tenuto._base.loops import run_despite_exits
from tenuto._base.problems import refuse_errors
from tenuto._base.settings.fields import Address
from tenuto._base.settings.model import QueueSettings
from tenuto._commands import probes
from tenuto._commands.console import Console, show_logs
from tenuto._commands.gauges import gauging
from tenuto._commands.members import Member, is_a_pool
from tenuto._commands.signals import hearing_signals
from tenuto._commands.supervisor import Supervisor
from tenuto._sdk.logs import mute_the_grace_period
from tenuto._worker.banner import banner
from tenuto._worker.checks.offline import check
from tenuto._worker.debugging import prompts
from tenuto._worker.factory import WorkerFactory
from tenuto._worker.group import WorkerGroup
from tenuto._worker.local_server import dev_server
from tenuto._worker.processes.child import fork_server_for
from tenuto._worker.reporting import report_stop

logger = logging.getLogger("tenuto.worker")

# How long cancelled activities get to end. With the default grace period, it fits in 30 s.
_LAST_CHANCE_SECONDS = 4


def run(app: Application, arguments: Namespace, console: Console) -> int:
    """Run workflows and activities."""
    show_logs()
    if arguments.dev:
        app.override(dev_server=True)
    if member := Member.of_this_process(arguments):
        return _work(app, arguments, console, member)
    is_reloading = arguments.dev or arguments.reload
    if not (is_reloading or is_a_pool(arguments) or os.getpid() == 1):
        return _work(app, arguments, console, None)
    with dev_server(app.endpoint) if app.settings.dev_server else nullcontext():
        if is_a_pool(arguments) and not is_reloading:
            refuse_errors(check(app))
        return Supervisor(app, arguments, console).run()


def _work(app: Application, arguments: Namespace, console: Console, member: Member | None) -> int:
    if arguments.dev:
        prompts.listen()
    with ExitStack() as stack:
        if address := arguments.metrics:
            stack.enter_context(fork_server_for(app))  # Before the runtime's threads.
            if member and is_a_pool(arguments):
                with socket.create_server(("127.0.0.1", 0)) as probe:
                    address = Address(*probe.getsockname())
                member.metrics_port = address.port
            runtime = probes.metrics_runtime(app, address)
            app.override(client_options={**app.settings.client_options, "runtime": runtime})
        factory = _PatientFactory if is_a_pool(arguments) else WorkerFactory
        group = WorkerGroup(app, arguments.queues, patient=True, factory=factory)
        prompts.tell = group.hold_attempts
        stack.enter_context(fork_server_for(app))  # Before the framework's scope, and any thread.
        if arguments.metrics:
            stack.enter_context(gauging(app, runtime.metric_meter))
        if arguments.health and not is_a_pool(arguments):
            stack.enter_context(probes.serving_health(arguments.health, lambda: group.health))
        # An empty context, so that no attempt inherits the command's, such as Flask's app context.
        loop = stack.enter_context(asyncio.Runner()).get_loop()
        stopper = _Stopper(group, loop, is_a_member=bool(member))
        stack.enter_context(hearing_signals(stopper.on_signal))
        if is_a_pool(arguments):
            mute_the_grace_period()
        if member:
            member.serve(group, stop=stopper.stop, cancel=stopper.cancel, retire=stopper.retire)
        run_despite_exits(loop, loop.create_task(_serve(group, console), context=Context()))
    return 0


async def _serve(group: WorkerGroup, console: Console) -> None:
    async def announce() -> None:
        await group.polling.wait()
        gc.freeze()  # Each run leaves cycles. Collecting them need not walk the whole app.
        console.say(banner(group.app, group.queues))

    announcing = asyncio.create_task(announce())
    group.app.is_worker_process = True
    try:
        async with group.app.framework.worker_scope():
            await group.run()
    finally:
        announcing.cancel()


class _PatientFactory(WorkerFactory):
    """Lets a retiring worker's activities finish. `_Stopper` enforces the grace period instead."""

    def defaults(self, settings: QueueSettings) -> Options:
        return super().defaults(settings) | {"graceful_shutdown_timeout": timedelta(days=365)}


class _Stopper:
    """Stops the worker from other threads, so that its deadline holds if the loop is blocked."""

    def __init__(
        self, group: WorkerGroup, loop: asyncio.AbstractEventLoop, *, is_a_member: bool
    ) -> None:
        self._group = group
        self._loop = loop
        self._is_a_member = is_a_member
        self._is_retiring = False
        self._asked = Event()
        self._cancelling = Event()
        self._waiting = loop.create_task(self._follow_the_group())
        Thread(target=self._abandon_if_stuck, name="tenuto-deadline", daemon=True).start()

    def on_signal(self, number: int) -> None:
        # systemd signals a member as well as its supervisor, which counts for both.
        self.cancel() if self._asked.is_set() and not self._is_a_member else self.stop()

    def stop(self) -> None:
        if not self._asked.is_set():
            logger.info("Stopping. Running activities may finish; a second signal cancels them.")
            self._asked.set()
            self._on_the_loop(self._group.stopping.set)

    def cancel(self) -> None:
        logger.warning("Second signal: cancelling the running activities.")
        self._cancelling.set()
        self._on_the_loop(self._group.cancel_activities)

    def retire(self) -> None:
        self._is_retiring = True
        self._on_the_loop(self._group.stopping.set)

    def _on_the_loop(self, work: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(work)

    async def _follow_the_group(self) -> None:
        await self._group.stopping.wait()
        while self._is_retiring:
            await asyncio.sleep(1)  # A last poll may yet bring an attempt.
            self._is_retiring = not self._group.has_only_overdue_attempts
        self._asked.set()

    def _abandon_if_stuck(self) -> None:
        """Exit the process if activities ignore cancellation, since Python can't stop a thread."""
        group, settings = self._group, self._group.app.settings
        grace = max(settings.for_queue(q).graceful_shutdown_timeout for q in group.queues)
        self._asked.wait()
        if not self._cancelling.wait(grace.total_seconds()) and self._is_a_member:
            self._on_the_loop(group.cancel_activities)
        time.sleep(_LAST_CHANCE_SECONDS)
        if self._loop.is_closed():
            return
        for attempt in group.running:
            report_stop(attempt)
        logger.error("Exiting now. The server hears of what is still running when that times out.")
        logging.shutdown()
        os._exit(1)
