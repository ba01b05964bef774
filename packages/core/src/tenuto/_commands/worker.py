"""`worker`: the process, its signals and its exit."""

import asyncio
import contextvars
import logging
import os
import signal
from argparse import Namespace
from contextlib import ExitStack, nullcontext

from tenuto._app.application import Application
from tenuto._commands import probes, reloading
from tenuto._commands.console import Console, show_logs
from tenuto._commands.init_process import run_as_init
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
        contextvars.Context().run(asyncio.run, _serve(group, console))
    return 0


async def _serve(group: WorkerGroup, console: Console) -> None:
    cancelling = asyncio.Event()

    def on_signal() -> None:
        if group.stopping.is_set():
            logger.warning("Second signal: cancelling the running activities.")
            group.cancel_activities()
            cancelling.set()
        else:
            logger.info("Stopping. Running activities may finish; a second signal cancels them.")
            group.stopping.set()

    async def announce() -> None:
        await group.polling.wait()
        console.say(banner(group.app, group.queues))

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, on_signal)
    # Ctrl-C reaches the supervisor too, which passes it on. It must count once.
    loop.add_signal_handler(signal.SIGINT, (lambda: None) if reloading.supervisor() else on_signal)
    helpers = [
        announce(),
        _abandon_if_stuck(group, cancelling),
        reloading.outlive(group.stopping.set),
    ]
    tasks = [asyncio.create_task(helper) for helper in helpers]
    group.app.is_worker_process = True
    try:
        async with group.app.framework.worker_scope():
            await group.run()
    finally:
        for task in tasks:
            task.cancel()


async def _abandon_if_stuck(group: WorkerGroup, cancelling: asyncio.Event) -> None:
    """Python can't stop a thread, so a `def` activity that ignores cancellation ends this way."""
    await group.stopping.wait()
    grace = max(group.app.settings.for_queue(q).graceful_shutdown_timeout for q in group.queues)
    await asyncio.wait([asyncio.create_task(cancelling.wait())], timeout=grace.total_seconds())
    await asyncio.sleep(_LAST_CHANCE_SECONDS)
    logger.error(
        "Exiting now. Temporal retries what is still running when it times out: %s",
        ", ".join(group.running_activities()) or "no activity",
    )
    logging.shutdown()
    os._exit(1)
