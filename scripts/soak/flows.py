"""The workflows of every soak app. Each app defines the transactional activities that they name."""

import asyncio
import contextlib
import random
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

import tenuto
from scripts.soak.plan import MAP_ITEMS, SEMAPHORE_LIMIT

PATIENTLY = {
    "start_to_close_timeout": timedelta(seconds=6),
    "retry_policy": RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=3)),
}
# A back-off of over a second goes through a timer, which gives a local call a new id.
LOCALLY = PATIENTLY | {"local_retry_threshold": timedelta(seconds=1)}
ANSWERS = 3


@tenuto.activity(**LOCALLY)
async def pause(seconds: float) -> None:
    await asyncio.sleep(seconds * random.random())


@workflow.defn
class Echo:
    @workflow.run
    async def run(self, opener: int) -> None:
        pass


@workflow.defn
class Chat:
    @workflow.run
    async def run(self) -> list[str]:
        attempts = []
        for answer in range(ANSWERS):
            tenuto.publish(answer)
            attempts.append(await workflow.execute_activity("talk", **PATIENTLY))
        tenuto.publish(ANSWERS)
        return attempts


@workflow.defn
class Account:
    def __init__(self):
        self.rolls = False
        self.ended_by = None

    @workflow.run
    async def run(self, opener: int) -> None:
        is_sure = False
        while not is_sure:
            try:
                await workflow.wait_condition(self.may_end)
                # The SDK runs a task's signals before its cancellation, which a new run would lose.
                await pause.execute_local(0)
                is_sure = self.may_end()
            except (asyncio.CancelledError, ActivityError):
                if not workflow.cancellation_reason():
                    raise
        if not self.ended_by:
            workflow.continue_as_new(opener)
        workflow.upsert_memo({"ended by": self.ended_by})

    def may_end(self):
        if reason := workflow.cancellation_reason():
            self.ended_by = int(reason)
        return (self.rolls or self.ended_by) and workflow.all_handlers_finished()

    @workflow.signal
    async def note(self, number: int, work: str) -> None:
        self.rolls |= work == "roll"
        if work == "finish":
            self.ended_by = number
        elif work == "slow":  # Its task stays open, so the server buffers what comes meanwhile.
            await pause.execute_local(0.8)
        elif work == "remote":
            await self.post(workflow.execute_activity, number, "remote", **PATIENTLY)
        elif work == "local":
            await self.post(workflow.execute_local_activity, number, "local", **LOCALLY)
        elif work == "pair":  # Which comes first differs each time that the task runs.
            await asyncio.gather(self.branch(number, "left"), self.branch(number, "right"))
        elif work == "forward":
            await workflow.execute_activity("forward", number, **PATIENTLY)
        elif work == "overrun":
            await self.overrun(number)
        elif work == "guarded":  # The checker finds the key in the activity's id.
            async with tenuto.Semaphore(key := f"key{number % 3}", SEMAPHORE_LIMIT):
                options = PATIENTLY | {"activity_id": f"guarded {key} {number}"}
                await self.post(workflow.execute_activity, number, "guarded", **options)
        elif work == "map":
            await self.map(number)

    async def map(self, number):
        from scripts.soak import shared  # It imports this module.

        labels, batch_size = [f"item {each}" for each in range(MAP_ITEMS)], 1 + number % 3
        results = await shared.post(number).map([number] * MAP_ITEMS, labels, batch_size=batch_size)
        if results != [f"{number} {label}" for label in labels]:
            await workflow.execute_activity("post", args=[number, "wrong result"], **PATIENTLY)

    async def branch(self, number, side):
        await pause.execute_local(0.05)
        await self.post(workflow.execute_local_activity, number, side, **LOCALLY)

    async def post(self, execute, number, label, **options):
        name = ("post", "post_async")[number % 2]
        if await execute(name, args=[number, label], **options) != f"{number} {label}":
            await workflow.execute_activity("post", args=[number, "wrong result"], **PATIENTLY)

    async def overrun(self, number):
        with contextlib.suppress(ActivityError):
            async with tenuto.Saga() as saga:
                saga.add_compensation(workflow.execute_activity, "undo", number, **PATIENTLY)
                await workflow.execute_activity(
                    "overrun",
                    number,
                    start_to_close_timeout=timedelta(seconds=1),
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
