"""Playing the stories against the app, while the faults strike at an even pace."""

import asyncio
import dataclasses
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from scripts.soak.plan import START_DIRECTLY, WAIT_FOR_THE_END

_STORIES_AT_ONCE, _JOB_STORIES_AT_ONCE = 60, 40
# Longer than a freeze, a lease and the longest back-off together.
_STALLED_SECONDS = 120


class Driver:
    def __init__(self, cluster, stories, job_stories, faults, fault_count):
        self._cluster, self._stories = cluster, stories
        self._job_stories = job_stories
        self._faults, self._fault_count = faults, fault_count
        self._total = sum(len(story.transactions) for story in stories)
        self._begun = self._struck = 0
        self._is_over = False
        self._slots = asyncio.Semaphore(_STORIES_AT_ONCE)
        self._connections = asyncio.Semaphore(8)

    async def run(self):
        async with httpx2.AsyncClient(trust_env=False, timeout=5) as self._http:
            with ThreadPoolExecutor(_JOB_STORIES_AT_ONCE) as threads:
                jobs = asyncio.create_task(self._play_jobs(threads))
                await asyncio.gather(self._strike(), self._play_all())
                await asyncio.to_thread(self._faults.end)
                await jobs
        await self._settle()

    async def _play_all(self):
        await asyncio.gather(*map(self._play, self._stories))
        self._is_over = True

    async def _play_jobs(self, threads):
        """They begin at an even pace too, so that each fault meets some."""
        playing, count = [], len(self._job_stories)
        for index, story in enumerate(self._job_stories):
            while self._begun < self._total * index / count and not self._is_over:
                await asyncio.sleep(0.05)
            playing.append(asyncio.wrap_future(threads.submit(story.play)))
        await asyncio.gather(*playing)

    def _turn_of(self, fault):
        return self._total * (fault + 0.5) / (self._fault_count + 1)

    async def _strike(self):
        for fault in range(self._fault_count):
            while self._begun < self._turn_of(fault) and not self._is_over:
                await asyncio.sleep(0.02)
            await asyncio.to_thread(self._faults.strike)
            self._struck += 1

    async def _play(self, story):
        async with self._slots:
            for place, step in enumerate(story.steps):
                if step == START_DIRECTLY:
                    await self._start_directly(story.id)
                elif step != WAIT_FOR_THE_END:
                    await self._post(step)
                elif not await self._has_ended(story.id, _last_number(story.steps[:place])):
                    return  # The checker will say what it lacks.

    async def _post(self, transaction):
        """As a patient customer would: again and again, until it is answered."""
        while self._struck < self._fault_count and self._begun > self._turn_of(self._struck + 1):
            await asyncio.sleep(0.05)
        self._begun += 1
        while True:
            url = f"http://127.0.0.1:{random.choice([*self._cluster.ports.values()])}"
            with suppress(httpx2.TransportError):
                async with self._connections:
                    reply = await self._http.post(url, json=dataclasses.asdict(transaction))
                if reply.is_success:
                    return
            await asyncio.sleep(0.2)

    async def _start_directly(self, id):
        while True:
            with suppress(RPCError):
                with suppress(WorkflowAlreadyStartedError):
                    await self._cluster.client.start_workflow(
                        "Account", 0, id=id, task_queue="default"
                    )
                return
            await asyncio.sleep(0.2)

    async def _has_ended(self, id, last):
        """Whether the run that got its last request has closed, and not just an earlier one."""
        handle, seen, since = self._cluster.client.get_workflow_handle(id), None, time.monotonic()
        # Under faults a backlog can take minutes, so only a run that stands still is given up.
        while time.monotonic() - since < 2 * _STALLED_SECONDS:
            with suppress(RPCError):
                run = await handle.describe()
                if run.close_time and await run.memo_value("ended by", None) == last:
                    return True
                if (run.run_id, run.history_length) != seen:
                    seen, since = (run.run_id, run.history_length), time.monotonic()
            await asyncio.sleep(1)
        return False

    async def _settle(self):
        """Until all is done or, where something is stuck, until nothing moves any more."""
        meant_to_stay = sum(story.steps[0] == START_DIRECTLY for story in self._stories)
        seen, since = None, time.monotonic()
        while time.monotonic() - since < _STALLED_SECONDS and seen != (0, meant_to_stay, 0):
            await asyncio.sleep(2)
            client, running = self._cluster.client, "ExecutionStatus = 'Running'"
            [(waiting,)] = self._cluster.query(
                "SELECT count(*) FROM tenuto_outbox WHERE state NOT IN ('failed', 'missed')"
            )
            workflows, jobs = (
                await client.count_workflows(running),
                await client.count_activities(running),
            )
            if (waiting, workflows.count, jobs.count) != seen:
                seen, since = (waiting, workflows.count, jobs.count), time.monotonic()


def _last_number(steps):
    return steps[-1].kept[-1].number
