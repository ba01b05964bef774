import asyncio

import django.utils.timezone
from django.utils import timezone
from django.utils.timezone import now
from temporalio import workflow

from tests.site.store import activities
from tests.site.store.models import Order, Size


@workflow.defn
class Repeat:
    @workflow.run
    async def run(self, name: str, times: int = 1) -> list[int]:
        step = getattr(activities, name)
        return await asyncio.gather(
            *(step.execute(workflow.info().workflow_id) for _ in range(times))
        )


@workflow.defn
class Look:
    @workflow.run
    async def run(self) -> list[dict]:
        return [await activities.look.execute(), await activities.look_async.execute()]


@workflow.defn
class Label:
    @workflow.run
    async def run(self, text: str, size: Size) -> str:
        assert size is Size.LARGE
        return await activities.label.execute(text, size)


@workflow.defn
class Careless:
    @workflow.run
    async def run(self, mistake: str) -> None:
        if mistake == "query":
            Order.objects.count()
        elif mistake == "async query":
            await Order.objects.acount()
        else:
            {"timezone": timezone.now, "now": now, "dotted": django.utils.timezone.now}[mistake]()


@workflow.defn
class Mixed:
    @workflow.run
    async def run(self) -> list[bool]:
        steps = [activities.copy.execute(n % 3 == 0) for n in range(12)]
        steps += [activities.copy_async.execute() for _ in range(4)]
        return [
            each
            for each in await asyncio.gather(*steps, return_exceptions=True)
            if isinstance(each, bool)
        ]
