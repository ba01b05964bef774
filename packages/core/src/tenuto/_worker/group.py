"""The workers of one process, from validation to shutdown."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack, suppress

from temporalio import worker

from tenuto import _sdk
from tenuto._application import Application
from tenuto._checks import check
from tenuto._client.failures import translated
from tenuto._context.logs import add_context_to_records
from tenuto._definitions.problems import refuse_errors
from tenuto._errors import ConfigurationError, UnavailableError, UnknownNameError
from tenuto._injection.lifetime import Lifetime
from tenuto._outbox.background import relaying
from tenuto._worker.assembly import Assembly
from tenuto._worker.local_server import create_search_attributes, dev_server
from tenuto._worker.watchdog import watching
from tenuto._workflow.queries import guard_sqlalchemy

logger = logging.getLogger("tenuto.worker")

_RETRY_SECONDS = 1.0
_REMINDER_SECONDS = 60


class WorkerGroup:
    """Making one validates the app, and raises what is wrong with it."""

    def __init__(self, app: Application, queues: Sequence[str], *, patient: bool) -> None:
        """A patient group waits for a server that is down. Any other raises."""
        problems = check(app)
        refuse_errors(problems)
        for problem in problems:
            logger.warning("%s", problem.message)
        self.app = app
        self.queues = _choose_queues(app, queues)
        self.prepared = asyncio.Event()
        self.polling = asyncio.Event()
        self.stopping = asyncio.Event()
        self._patient = patient
        self._assembly = Assembly(app)
        self._workers: list[worker.Worker] = []

    async def run(self) -> None:
        """Serve until `stopping` is set, or a worker fails."""
        add_context_to_records()
        guard_sqlalchemy()
        lifetime = Lifetime()
        async with AsyncExitStack() as stack:
            stack.callback(self.stopping.set)
            if self.app.settings.dev_server:
                server = ExitStack()
                stack.push_async_callback(asyncio.to_thread, server.close)
                await asyncio.to_thread(server.enter_context, dev_server(self.app.endpoint))
            await stack.enter_async_context(lifetime.on_loop)
            await self._assembly.open_resources(lifetime)
            self.prepared.set()
            if await self._connect():
                self._workers = [await self._assembly.build(queue, stack) for queue in self.queues]
                stack.enter_context(watching())
                await stack.enter_async_context(relaying(self.app))
                await self._serve()

    def cancel_activities(self) -> None:
        for each in self._workers:
            _sdk.cancel_attempts(each)

    def running_activities(self) -> list[str]:
        return [
            info.activity_type for each in self._workers for info in _sdk.running_attempts(each)
        ]

    async def _connect(self) -> bool:
        reminded = -float("inf")
        while not self.stopping.is_set():
            try:
                with translated(self.app.connection.endpoint):
                    await self.app.connection.live()
                    await self.app.connection.payload_limit(refresh=True)
                    if self.app.settings.dev_server:
                        await create_search_attributes(self.app)
                return True
            except UnavailableError as error:
                if not self._patient:
                    raise
                if time.monotonic() - reminded > _REMINDER_SECONDS:
                    reminded = time.monotonic()
                    logger.warning("%s. The worker waits for it; --dev starts a local one.", error)
            await self._pause()
        return False

    async def _serve(self) -> None:
        running = [asyncio.create_task(each.run()) for each in self._workers]
        for task in running:
            task.add_done_callback(lambda _: self.stopping.set())
        self.polling.set()
        try:
            while not self.stopping.is_set():
                await self._pause()
                self._refresh_api_key()
        finally:
            self.stopping.set()
            self.polling.clear()
            asking = [asyncio.create_task(each.shutdown()) for each in self._workers]
            await asyncio.wait(running)
            for task in asking:  # One that a plugin kept from running would never answer.
                task.cancel()
        await asyncio.gather(*running)

    def _refresh_api_key(self) -> None:
        try:
            self.app.connection.refresh_api_key()
        except Exception as error:
            logger.warning("The api_key callable failed, so the last key stays in use: %r", error)

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), _RETRY_SECONDS)


def _choose_queues(app: Application, named: Sequence[str]) -> list[str]:
    if not app.registry.queues:
        searched = ", ".join(module.__name__ for module in app.registry.modules) or "none"
        raise ConfigurationError(
            f"Discovery found no workflow or activity. Modules searched: {searched}. "
            "Name yours in the modules setting."
        )
    for queue in named:
        if queue not in app.queues:
            raise UnknownNameError(
                f"Nothing runs on the queue {queue!r}. The queues are: {', '.join(app.queues)}."
            )
    return list(dict.fromkeys(named)) or app.queues
