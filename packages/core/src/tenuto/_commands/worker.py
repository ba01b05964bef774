"""`worker`: the process, its signals and its exit."""

import asyncio
import logging
import os
import signal
import time
from argparse import Namespace
from contextlib import ExitStack, nullcontext
from contextvars import Context
from threading import Event, Thread

from tenuto._app.application import Application
from tenuto._base.loops import run_despite_exits
from tenuto._commands import probes, reloading
from tenuto._commands.console import Console, show_logs
from tenuto._commands.init_process import run_as_init
from tenuto._commands.signals import hearing_signals
from tenuto._worker.banner import banner
from tenuto._worker.group import WorkerGroup
from tenuto._worker.local_server import dev_server

logger = logging.getLogger("tenuto.worker")

# How long cancelled activities get to end. With the default grace period, it fits in 30 s.
_LAST_CHANCE_SECONDS = 4


def run(app: Application, arguments: Namespace, console: Console) -> int:
    """Run workflows and activities."""
    if os.getpid() == 1:
        return run_as_init()
    show_logs()
    if arguments.dev:
        app.override(dev_server=True)
    if (arguments.dev or arguments.reload) and not reloading.supervisor():
        with dev_server(app.endpoint) if app.settings.dev_server else nullcontext():
            return reloading.supervise(console)
    with ExitStack() as stack:
        if arguments.metrics:
            runtime = probes.metrics_runtime(app, arguments.metrics)
            app.override(client_options={**app.settings.client_options, "runtime": runtime})
        group = WorkerGroup(app, arguments.queues, patient=True)
        if arguments.metrics:
            stack.enter_context(probes.gauging_the_outbox(app, runtime))
        if arguments.health:
            stack.enter_context(probes.serving_health(arguments.health, group))
        # An empty context, so that no attempt inherits the command's, such as Flask's app context.
        loop = stack.enter_context(asyncio.Runner()).get_loop()
        stack.enter_context(hearing_signals(_Stopper(group, loop).on_signal))
        run_despite_exits(loop, loop.create_task(_serve(group, console), context=Context()))
    return 0


async def _serve(group: WorkerGroup, console: Console) -> None:
    async def announce() -> None:
        await group.polling.wait()
        console.say(banner(group.app, group.queues))

    helpers = [announce(), reloading.outlive(lambda: signal.raise_signal(signal.SIGTERM))]
    tasks = [asyncio.create_task(helper) for helper in helpers]
    group.app.is_worker_process = True
    try:
        async with group.app.framework.worker_scope():
            await group.run()
    finally:
        for task in tasks:
            task.cancel()


class _Stopper:
    """Works from other threads, so that its deadline holds while the loop is blocked."""

    def __init__(self, group: WorkerGroup, loop: asyncio.AbstractEventLoop) -> None:
        self._group = group
        self._loop = loop
        self._asked = Event()
        self._cancelling = Event()
        self._waiting = loop.create_task(self._follow_the_group())
        Thread(target=self._abandon_if_stuck, name="tenuto-deadline", daemon=True).start()

    def on_signal(self, number: int) -> None:
        if number == signal.SIGINT and reloading.supervisor():
            return  # Ctrl-C reaches the supervisor too, which passes it on. It must count once.
        if self._asked.is_set():
            logger.warning("Second signal: cancelling the running activities.")
            self._cancelling.set()
            self._loop.call_soon_threadsafe(self._group.cancel_activities)
        else:
            logger.info("Stopping. Running activities may finish; a second signal cancels them.")
            self._asked.set()
            self._loop.call_soon_threadsafe(self._group.stopping.set)

    async def _follow_the_group(self) -> None:
        await self._group.stopping.wait()
        self._asked.set()

    def _abandon_if_stuck(self) -> None:
        """Python can't stop a thread, so an activity that ignores cancellation ends this way."""
        group, settings = self._group, self._group.app.settings
        grace = max(settings.for_queue(q).graceful_shutdown_timeout for q in group.queues)
        self._asked.wait()
        self._cancelling.wait(grace.total_seconds())
        time.sleep(_LAST_CHANCE_SECONDS)
        if self._loop.is_closed():
            return
        logger.error(
            "Exiting now. Temporal retries what is still running when it times out: %s",
            ", ".join(group.running_activities()) or "no activity",
        )
        logging.shutdown()
        os._exit(1)
