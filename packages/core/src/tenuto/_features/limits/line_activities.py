"""What a worker does for semaphores: it reaches their lines, and serves them."""

import asyncio
from collections.abc import Sequence

from temporalio import activity

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.generics import Function
from tenuto._base.side_queues import apps_queue, lines_queue
from tenuto._features.limits.line_queues import LineQueues
from tenuto._features.limits.lines import ASK, FIND_CLOSED, LEAVE, TELL, Line, Ticket
from tenuto._features.limits.lingering import has_let_go
from tenuto._features.limits.names import line_id
from tenuto._payloads.context.values import fixed_context
from tenuto._worker.feature import Workers


def line_activities(workers: Workers) -> list[Function]:
    sdk, own_queue = workers.app.connection.client, lines_queue(workers.app.registry.home_queue)

    @activity.defn(name=TELL)
    async def tell(key: str, signal: str, ticket: Ticket) -> None:
        line = sdk.get_workflow_handle(line_id(key))
        if signal == LEAVE:
            await unless_gone(line.signal(LEAVE, ticket))
            return
        with fixed_context({}):  # The line is no more one caller's than another's.
            await sdk.start_workflow(
                Line.run,
                args=[key, b""],
                id=line.id,
                task_queue=own_queue,
                start_signal=ASK,
                start_signal_args=[ticket],
            )
        # Another app may have begun the line, and may lose its workers while this caller waits.
        queue = (await line.describe()).task_queue
        if queue == lines_queue(apps_queue(queue)):
            await asyncio.shield(LineQueues.of(workers).serve(queue))

    @activity.defn(name=FIND_CLOSED)
    async def find_closed(runs: list[tuple[str, str]], ended: Sequence[str] = ()) -> list[int]:
        found = await asyncio.gather(*(has_let_go(sdk, *run, ended) for run in runs))
        return [index for index, is_gone in enumerate(found) if is_gone]

    return [tell, find_closed]
