"""The app that made the histories in `patterns/`. It stands for users' code, so it stays as is."""

import asyncio
from datetime import datetime

from temporalio import activity, workflow

import tenuto

temporal = tenuto.Temporal(modules=__name__, encryption_keys={"one": "A" * 43 + "="})


@tenuto.activity(
    start_to_close_timeout=60, auto_heartbeat=True, heartbeat_timeout=2, non_retryable=LookupError
)
def step(name: str) -> None:
    if name == "bad":
        raise LookupError(name)
    if name == "slow":
        print("waiting")
        activity.wait_for_cancelled_sync()


async def take(saga, steps):
    for do, undo in steps:
        saga.add_compensation(step, undo)
        await asyncio.gather(*map(step.execute, do.split("+")))


@workflow.defn
class Trip:
    @workflow.run
    async def run(self, steps: list[tuple[str, str]], parallel: bool) -> None:
        async with tenuto.Saga(parallel=parallel) as saga:
            await take(saga, steps)


@workflow.defn
class Render:
    @workflow.run
    async def run(self, steps: list[tuple[str, str]]) -> None:
        async with tenuto.Saga() as saga, tenuto.same_worker(lost_after=2):
            await take(saga, steps)


@workflow.defn
class Greeting:
    """It takes a step only if the zone and the context can still be read."""

    @workflow.run
    async def run(self, when: datetime) -> None:
        if (str(when.tzinfo), tenuto.current_context().get("tenant")) == ("Europe/Oslo", "acme"):
            await step.execute("greet")
