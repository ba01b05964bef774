"""A worker inside another program."""

import asyncio
import contextvars
import logging
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Self

from tenuto._app.application import Application
from tenuto._base.clocks import new_loop
from tenuto._base.loops import refuse_on_loop, run_despite_exits
from tenuto._worker.banner import banner
from tenuto._worker.factory import WorkerFactory
from tenuto._worker.group import WorkerGroup

logger = logging.getLogger("tenuto.worker")


class Worker:
    """A worker inside another program. Get it from `Temporal.worker`.

    It runs for the length of a block: `async with` on the caller's loop, or `with` on a thread.
    """

    def __init__(
        self,
        app: Application,
        queues: Sequence[str],
        *,
        patient: bool = False,
        factory: Callable[[Application], WorkerFactory] = WorkerFactory,
    ) -> None:
        self._app = app
        self._queues = queues
        self._patient = patient
        self._factory = factory
        self._group: WorkerGroup | None = None

    async def __aenter__(self) -> Self:
        group = self._group = WorkerGroup(
            self._app, self._queues, patient=self._patient, factory=self._factory
        )
        # An empty context, so that no attempt inherits the caller's request or resources.
        self._running = asyncio.create_task(self._run(group), context=contextvars.Context())
        begun = asyncio.create_task((group.prepared if self._patient else group.polling).wait())
        try:
            await asyncio.wait([self._running, begun], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await self.__aexit__()
            raise
        finally:
            begun.cancel()
        if self._running.done():
            self._running.result()
        self._running.add_done_callback(_report_failure)
        return self

    async def __aexit__(self, *error: object) -> None:
        assert self._group
        self._group.stopping.set()
        await asyncio.shield(self._running)

    def __enter__(self) -> Self:
        refuse_on_loop("`async with temporal.worker()`")
        _ = self._app.registry  # Importing the app may use the ORM, which refuses to run on a loop.
        self._loop = new_loop()
        self._ended = self._loop.create_future()
        self._thread = threading.Thread(target=self._run_loop, name="tenuto-worker", daemon=True)
        self._thread.start()
        try:
            return asyncio.run_coroutine_threadsafe(self.__aenter__(), self._loop).result()
        except BaseException:
            self._end_loop()
            raise

    def __exit__(self, *error: object) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self.__aexit__(), self._loop).result()
        finally:
            self._end_loop()

    async def _run(self, group: WorkerGroup) -> None:
        async def announce() -> None:
            await group.polling.wait()
            text = banner(self._app, group.queues)
            logger.info("%s", text)
            if self._app.starts_dev_server and not logger.isEnabledFor(logging.INFO):
                print(text, file=sys.stderr)  # Nothing else says where the UI is.

        announcing = asyncio.create_task(announce())
        try:
            await group.run()
        finally:
            announcing.cancel()

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            run_despite_exits(runner.get_loop(), self._ended)

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._ended.set_result, None)
        self._thread.join()


def _report_failure(running: asyncio.Task[None]) -> None:
    if not running.cancelled() and (error := running.exception()):
        logger.error("The worker has failed, and no longer polls.", exc_info=error)
