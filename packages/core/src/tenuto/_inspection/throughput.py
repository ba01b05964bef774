"""How many jobs have finished and failed, period by period."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tenuto._app.visibility import quoted
from tenuto._inspection.listings import ARE_JOBS, PATIENCE
from tenuto._inspection.selection import Selection, on_the_queues_of


class Period(NamedTuple):
    start: datetime
    finished: int
    failed: int


async def periods_of(chosen: Selection, length: timedelta, count: int) -> list[Period]:
    """The latest periods in order. The last one is still going on."""
    now = datetime.now(UTC)
    latest = now - (now - datetime.fromtimestamp(0, UTC)) % length
    jobs = chosen.of_runs(on_the_queues_of(chosen.app), ARE_JOBS)

    async def period(start: datetime) -> Period:
        edges = [quoted(each.isoformat()) for each in (start, start + length)]
        query = f"{jobs} AND CloseTime >= {edges[0]} AND CloseTime < {edges[1]}"
        found = await chosen.app.connection.client.count_workflows(
            f"{query} GROUP BY ExecutionStatus", rpc_timeout=PATIENCE
        )
        counts = {str(group.group_values[0]): group.count for group in found.groups}
        failed = counts.get("Failed", 0) + counts.get("TimedOut", 0)
        return Period(start, counts.get("Completed", 0), failed)

    return await asyncio.gather(*(period(latest - n * length) for n in reversed(range(count))))
