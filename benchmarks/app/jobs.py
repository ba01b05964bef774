"""For the rows on jobs and flow control."""

import asyncio
import time

from temporalio import workflow

import tenuto

TIMEOUT = {"start_to_close_timeout": 120}


@tenuto.activity(**TIMEOUT)
def add_one(number: int) -> int:
    return number + 1


@tenuto.activity(**TIMEOUT)
def spin(rounds: int) -> float:
    return sum(number % 7 for number in range(rounds))


@tenuto.activity(**TIMEOUT, process=True)
def spin_in_a_child(rounds: int) -> float:
    return spin(rounds)


@tenuto.activity(**TIMEOUT, rate_limit="10/s")
async def limited(number: int) -> float:
    return time.time()


@tenuto.activity(**TIMEOUT, semaphore=tenuto.Semaphore("five", 5))
async def one_second() -> tuple[float, float]:
    began = time.time()
    await asyncio.sleep(1)
    return began, time.time()


@workflow.defn
class Mapping:
    @workflow.run
    async def run(self, count: int, batch_size: int) -> int:
        return sum(await add_one.map(range(count), batch_size=batch_size))


@workflow.defn
class Locally:
    """Local calls, so that no wait for the server hides what a child adds."""

    @workflow.run
    async def run(self, count: int, in_a_child: bool) -> None:
        for _ in range(count):
            await (spin_in_a_child if in_a_child else spin).execute_local(0)
