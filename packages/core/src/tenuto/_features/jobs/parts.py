"""The signals that bring a job the items for which its start had no room."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from temporalio import client
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from tenuto._app.rpc_errors import reaches
from tenuto._base.clocks import monotonic
from tenuto._features.jobs.names import MANY, MORE_ITEMS

_SILENT_SECONDS = 2


class Parts(NamedTuple):
    token: str
    """What tells these parts from those of another call with the same id."""
    payloads: Sequence[Payload]

    @property
    def memo(self) -> dict[str, object]:
        return {MANY: {"token": self.token, "parts": len(self.payloads)}}

    async def send(self, sdk: client.Client, id: str, run_id: str | None) -> bool:
        """Returns False if that run has closed meanwhile."""
        handle = sdk.get_workflow_handle(id, run_id=run_id)

        async def send_all() -> None:
            for part in self.payloads:
                await handle.signal(MORE_ITEMS, args=[self.token, RawValue(part)])

        return await reaches(send_all())


async def is_unwanted(
    sdk: client.Client, signal: Any, run: client.WorkflowExecutionDescription | None
) -> bool:
    """Whether a signal is a part of a call that has found another job under its id."""
    if signal.signal_name != MORE_ITEMS:
        return False
    if run is None or run.close_time:
        return True
    [token] = await sdk.data_converter.decode(signal.input.payloads[:1], [str])
    return bool((await _memo_of(run)).get("token", token) != token)


async def is_abandoned(sdk: client.Client, run: client.WorkflowExecutionDescription) -> bool:
    """Whether a job lacks parts, and its caller has stopped sending them."""
    raw, expected = run.raw_description, (await _memo_of(run)).get("parts", 0)
    if not expected or raw.pending_activities or raw.pending_children:
        return False
    handle, arrived, since = sdk.get_workflow_handle(run.id, run_id=run.run_id), 0, monotonic()
    while True:
        events = (await handle.fetch_history()).events
        if " outbox " in events[0].workflow_execution_started_event_attributes.identity:
            return False  # Its parts are safe in the database.
        signals = (each.workflow_execution_signaled_event_attributes for each in events)
        if (count := sum(each.signal_name == MORE_ITEMS for each in signals)) >= expected:
            return False
        if count > arrived:
            arrived, since = count, monotonic()
        elif monotonic() - since > _SILENT_SECONDS:
            return True
        await asyncio.sleep(_SILENT_SECONDS / 4)


async def _memo_of(run: client.WorkflowExecutionDescription) -> dict[str, Any]:
    memo: dict[str, Any] = await run.memo_value(MANY, {})
    return memo
