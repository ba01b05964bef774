"""The workers of one process, from validation to shutdown."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress

from temporalio import worker

from tenuto._app.application import Application, Health
from tenuto._app.rpc_errors import translated
from tenuto._app.runtimes import keep_the_runtime
from tenuto._base.clocks import monotonic
from tenuto._base.errors import ConfigurationError, TenutoError, UnavailableError, UnknownNameError
from tenuto._base.generics import Options
from tenuto._base.loops import is_patched_by_gevent
from tenuto._base.problems import refuse_errors
from tenuto._base.side_queues import apps_queue, features_queue
from tenuto._base.timings import STALLED_SECONDS
from tenuto._injection.lifetime import Lifetime
from tenuto._sdk.activities import wait_for_last_polls
from tenuto._worker.attempt import Attempt
from tenuto._worker.checks.default_queue import check_default_queue
from tenuto._worker.checks.offline import check
from tenuto._worker.debugging import hold
from tenuto._worker.factory import WorkerFactory
from tenuto._worker.feature import features_of
from tenuto._worker.local_server import create_search_attributes, dev_server
from tenuto._worker.preparation import prepare_the_process
from tenuto._worker.processes.child import fork_server_for
from tenuto._worker.watchdog import watching

logger = logging.getLogger("tenuto.worker")

_RETRY_SECONDS = 1.0
_REMINDER_SECONDS = 60
_PROBE_SECONDS = 2


class WorkerGroup:
    """Making one validates the app, and raises what is wrong with it."""

    def __init__(
        self,
        app: Application,
        queues: Sequence[str],
        *,
        patient: bool,
        factory: Callable[[Application], WorkerFactory] = WorkerFactory,
    ) -> None:
        """A patient group waits for a server that is down. Any other raises."""
        _refuse_gevent()
        if app.is_offline:
            raise ConfigurationError(
                f"{app.framework.spell_setting('in_tests')} keeps this test from any server, so no "
                "worker can run. Use the test kit's temporal_env."
            )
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
        if patient and not app.settings.dev_server:
            wait_for_last_polls()
        self._has_ended = self._has_lost_its_children = False
        self._is_reachable = True
        self._last_turn = monotonic()
        self._factory = factory(app)
        self._stack = AsyncExitStack()
        self._unstarted: list[worker.Worker] = []
        self._workers: dict[worker.Worker, asyncio.Task[None]] = {}

    @property
    def health(self) -> Health:
        """The group's health, for any thread. It isn't live if its loop or too many slots hang."""
        is_blocked = monotonic() - self._last_turn > STALLED_SECONDS
        has_hung = any(slots.are_stuck for slots in self._factory.slots)
        is_live = not (self._has_ended or is_blocked or has_hung or self._factory.children.are_lost)
        is_polling = self.polling.is_set() and not self.stopping.is_set()
        return Health(is_live, is_live and is_polling and self._is_reachable)

    def takes_eagerly(self, start: Mapping[str, object]) -> bool:
        """Whether the reply to this start may bring its first task along, which saves a poll."""
        queue = apps_queue(str(start["task_queue"]))
        if queue not in self.queues or self.app.settings.fairness_key or not self.health.ready:
            return False
        # An eager task skips the queue, and with it priorities and the routing of versions.
        is_versioned = "deployment_config" in self.app.settings.for_queue(queue).worker_options
        return not (is_versioned or start.get("priority") or start.get("versioning_override"))

    async def run(self) -> None:
        """Serve until `stopping` is set, or a worker fails."""
        self.app.latest_worker = self
        lifetime = Lifetime()
        async with self._stack as stack:
            stack.callback(self._end)
            if self._factory.uses_processes:
                forks = stack.enter_context(fork_server_for(self.app))
                stack.enter_context(self._factory.children.forked_by(forks))
            prepare_the_process()
            keep_the_runtime()
            stack.callback(asyncio.create_task(self._note_turns()).cancel)
            if self.app.starts_dev_server:
                server = ExitStack()
                stack.push_async_callback(asyncio.to_thread, server.close)
                await asyncio.to_thread(server.enter_context, dev_server(self.app.endpoint))
            await stack.enter_async_context(lifetime.on_loop)
            await self._factory.open_resources(lifetime)
            self.prepared.set()
            if await self._connect():
                for queue in self.queues:
                    self.start(await self._factory.build(queue, self, stack))
                    await self.serve_features(features_queue(queue), self._factory.own_workflows())
                stack.enter_context(watching(lambda: any(a.is_held for a in self.running)))
                for feature in features_of(self.app):
                    await stack.enter_async_context(feature.background(self))
                await self._serve()

    def start(self, worker: worker.Worker) -> None:
        if not self._workers:  # None polls until all of the first ones have been built.
            self._unstarted.append(worker)
        elif not self.stopping.is_set():
            self._run(worker)

    async def serve_beside(self, queue: str, side_queue: str, options: Options) -> None:
        self.start(await self._factory.build_beside(queue, side_queue, options, self, self._stack))

    async def serve_features(self, side_queue: str, workflows: Sequence[type]) -> None:
        self.start(await self._factory.build_for_features(side_queue, workflows, self, self._stack))

    @property
    def attempts_begun(self) -> int:
        return sum(each.monitor.begun + each.for_detached.begun for each in self._factory.slots)

    @property
    def has_only_overdue_attempts(self) -> bool:
        return all(each.is_overdue for each in self.running)

    def cancel_activities(self) -> None:
        for slots in self._factory.slots:
            slots.cancel_all()

    @property
    def running(self) -> list[Attempt]:
        """The attempts that its workers have polled for. Any thread may ask."""
        return [each for slots in self._factory.slots for each in slots.running]

    def hold_attempts(self) -> None:
        items = [a for each in self._factory.slots for a in [*each.for_detached.running.values()]]
        hold(self.app.connection.client, [*self.running, *items])

    async def _connect(self) -> bool:
        reminded = -float("inf")
        while not self.stopping.is_set():
            try:
                with translated(self.app.connection.endpoint):
                    await self.app.connection.live()
                    await self.app.connection.namespace_info(refresh=True)
                    if self.app.settings.dev_server:
                        await create_search_attributes(self.app)
                    refuse_errors(await check_default_queue(self.app, claims_it=True))
                return True
            except UnavailableError as error:
                if not self._patient:
                    raise
                if monotonic() - reminded > _REMINDER_SECONDS:
                    reminded = monotonic()
                    logger.warning("%s. The worker waits for it; --dev starts a local one.", error)
            await self._pause()
        return False

    def _run(self, built: worker.Worker) -> None:
        # In an empty context, since an activity may be the one that calls for it.
        self._workers[built] = task = asyncio.create_task(
            built.run(), context=contextvars.Context()
        )
        task.add_done_callback(lambda _: self.stopping.set())

    async def _serve(self) -> None:
        while self._unstarted:
            self._run(self._unstarted.pop(0))
        self.polling.set()
        probing = asyncio.create_task(self._watch_the_server())
        try:
            await self.stopping.wait()
        finally:
            self.stopping.set()
            self.polling.clear()
            while running := {
                each: task for each, task in self._workers.items() if not task.done()
            }:
                asking = [asyncio.create_task(each.shutdown()) for each in running]
                await asyncio.wait(running.values())
                for task in asking:  # One that a plugin kept from running would never answer.
                    task.cancel()
            probing.cancel()
        await asyncio.gather(*self._workers.values())
        if self._has_lost_its_children:
            raise TenutoError("The process that forks the children of process=True has died.")

    async def _watch_the_server(self) -> None:
        """Pollers retry in silence. Each of these calls also hands them a rotated API key."""
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            try:
                # Not the health service, which answers any key, or none on Temporal Cloud.
                async with asyncio.timeout(2 * _PROBE_SECONDS):
                    await self.app.connection.namespace_info(refresh=True)
            except Exception as error:
                if self._is_reachable:
                    logger.warning(
                        "Temporal does not answer, and the worker waits for it: %s",
                        str(error) or "no reply",
                    )
                self._is_reachable = False
            else:
                if not self._is_reachable:
                    logger.info("Temporal answers again.")
                self._is_reachable = True

    async def _note_turns(self) -> None:
        while True:
            self._last_turn = monotonic()
            for slots in self._factory.slots:
                slots.see_to_overdue()
            # It can't be replaced: a fork of this process would now inherit threads and locks.
            if self.polling.is_set() and self._factory.children.are_lost:
                self._has_lost_its_children = True
                self.stopping.set()
            await asyncio.sleep(0.5)

    def _end(self) -> None:
        self._has_ended = True
        self.stopping.set()

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), _RETRY_SECONDS)


def _refuse_gevent() -> None:
    if is_patched_by_gevent("threading"):
        raise ConfigurationError(
            "gevent has patched this process, and a worker needs real threads. Call "
            "monkey.patch_all() only in the web server's own entry point, such as wsgi.py."
        )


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
