"""Plain SDK code, which every contender runs."""

import asyncio
from datetime import timedelta

from temporalio import workflow

TIMEOUT = {"start_to_close_timeout": timedelta(seconds=120)}


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, count: int) -> int:
        for number in range(count):
            await workflow.execute_activity("step", number, **TIMEOUT)
        return count


@workflow.defn
class LocalSteps:
    @workflow.run
    async def run(self, count: int) -> int:
        for number in range(count):
            await workflow.execute_local_activity("step", number, **TIMEOUT)
        return count


@workflow.defn
class Fan:
    @workflow.run
    async def run(self, name: str, count: int) -> list:
        return await asyncio.gather(
            *(workflow.execute_activity(name, n, **TIMEOUT) for n in range(count))
        )
