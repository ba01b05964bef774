"""The work that the dashboard's tests look at."""

import asyncio
from datetime import timedelta

from temporalio import workflow

import tenuto

SETTINGS = {"modules": [__name__], "searchable_context": ["tenant"]}
broken = set()
done = []


@tenuto.activity(start_to_close_timeout=30, max_attempts=1)
async def charge(key: str, number: int) -> int:
    if key in broken:
        raise KeyError("vat") if number % 5 else LookupError(f"There is no order {number}")
    done.append((key, number))
    return number


@tenuto.activity(start_to_close_timeout=30)
async def ask_the_bank(key: str) -> None:
    if key in broken:
        raise ConnectionError(f"The bank is closed: {key}")


@tenuto.activity(start_to_close_timeout=30)
async def send_newsletter() -> None: ...


@tenuto.activity(start_to_close_timeout=30, rate_limit="1/hour")
async def send_text() -> None: ...


@tenuto.activity(start_to_close_timeout=30)
async def refuse() -> None:
    raise tenuto.Refusal("That is more than was paid.")


@workflow.defn
class Order:
    @workflow.run
    async def run(self, key: str) -> int:
        await send_newsletter.execute()
        await send_newsletter.execute()
        return await charge.execute(key, 7)


@workflow.defn
class Undone:
    @workflow.run
    async def run(self, key: str) -> None:
        async with tenuto.Saga() as saga:
            saga.add_compensation(send_newsletter)
            await charge.execute(key, 7)


@workflow.defn
class SlowToStop:
    @workflow.run
    async def run(self) -> None:
        try:
            await workflow.wait_condition(lambda: False)
        except asyncio.CancelledError:
            await workflow.sleep(3600)


@workflow.defn
class Parent:
    @workflow.run
    async def run(self) -> None:
        id, policy = f"{workflow.info().workflow_id}-child", workflow.ParentClosePolicy.ABANDON
        await workflow.start_child_workflow(SlowToStop.run, id=id, parent_close_policy=policy)


@workflow.defn
class Holder:
    @workflow.run
    async def run(self, key: str) -> None:
        async with tenuto.Semaphore(key):
            await workflow.wait_condition(lambda: False)

    @workflow.update
    def postpone(self, by: timedelta, extras: dict[str, int]) -> dict[str, object]:
        return {"seconds": by.total_seconds(), "extras": extras}
