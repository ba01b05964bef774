"""For the rows on jobs and flow control."""

import asyncio
import time
from collections import Counter

from temporalio import workflow

import tenuto
from benchmarks.tally import tally

TIMEOUT = {"start_to_close_timeout": 120}


@tenuto.activity(**TIMEOUT)
def add_one(number: int) -> int:
    return number + 1


@tenuto.activity(**TIMEOUT)
def count(number: int) -> None:
    tally()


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


@tenuto.activity(**TIMEOUT)
def write_tokens(count: int) -> None:
    for _ in range(count):
        tenuto.publish(time.time())
        time.sleep(0.01)


inside: Counter[str] = Counter()


@tenuto.activity(**TIMEOUT)
async def count_holders(key: str) -> int:
    inside[key] += 1
    await asyncio.sleep(0.05)
    inside[key] -= 1
    return inside[key] + 1


@workflow.defn
class Crowd:
    @workflow.run
    async def run(self, key: str, count: int, limit: int) -> int:
        one = count_holders.with_options(semaphore=tenuto.Semaphore(key, limit))
        return max(await asyncio.gather(*(one.execute_local(key) for _ in range(count))))


@workflow.defn
class Gate:
    @workflow.run
    async def run(self, key: str) -> None:
        async with tenuto.Semaphore(key):
            await workflow.wait_condition(lambda: False)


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


@workflow.defn
class Turns:
    @workflow.run
    async def run(self, count: int) -> None:
        for _ in range(count):
            async with tenuto.Semaphore("turns"):
                pass
