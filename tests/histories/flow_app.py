"""The app that made the histories in `flow/`. It stands for users' code, so it stays as is."""

from temporalio import workflow

import tenuto

temporal = tenuto.Temporal(modules=__name__, encryption_keys={"one": "A" * 43 + "="})


@tenuto.activity(start_to_close_timeout=60, max_attempts=1)
def double(number: int) -> int:
    if number < 0:
        raise ValueError(number)
    return 2 * number


@workflow.defn
class Doubles:
    @workflow.run
    async def run(self, numbers: list[int], batch_size: int) -> list[int]:
        async with tenuto.Semaphore("doubles"):
            return await double.map(numbers, batch_size=batch_size, concurrency=2)
