"""What a job's handle does beyond a workflow's."""

import asyncio
import functools
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Optional

from temporalio import client
from temporalio.common import RawValue

from tenuto._app.rpc_errors import unless_gone
from tenuto._base.generics import Hint
from tenuto._client.waiting import until_a_worker_answers
from tenuto._features.jobs import names
from tenuto._features.jobs.ids import is_cancelled
from tenuto._features.maps.items import value_of
from tenuto._payloads.packing import unpacked

NOT_SENT = "It is still in the outbox: its transaction is open, was rolled back, or has no relay."


@dataclass
class Unsent:
    """A job that is in the outbox. An earlier job may have had its id."""

    identity: str
    result_type: Hint
    written: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def handle(self, sdk: client.Client, id: str) -> client.WorkflowHandle[Any, Any]:
        """Wait until the job has been sent, and return its handle."""
        pause = 0.005
        while True:
            run = await unless_gone(sdk.get_workflow_handle(id).describe())
            if run and await self._is(sdk, run):
                return client.WorkflowHandle(
                    sdk, id, result_run_id=run.run_id, result_type=self.result_type
                )
            await asyncio.sleep(pause := min(2 * pause, 0.5))

    async def _is(self, sdk: client.Client, run: client.WorkflowExecutionDescription) -> bool:
        if not is_cancelled(run) and (not run.close_time or run.close_time >= self.written):
            return True
        # The server's clock may be behind, and a cancelled job may be this one or the one before.
        handle = sdk.get_workflow_handle(run.id, run_id=run.run_id)
        events = await handle.fetch_history_events(page_size=1).__anext__()
        return events.workflow_execution_started_event_attributes.identity == self.identity


async def results_of_many(
    sdk: client.Client, id: str, run_id: str | None, result: RawValue, hint: Hint
) -> object:
    """Exceptions, and more results than one payload holds, are fetched from the job's worker."""
    converter = sdk.data_converter.payload_converter
    if names.PAGED not in result.payload.metadata:
        each = Optional[hint] if hint else Any  # noqa: UP045 - a single job's None passes too
        return converter.from_payloads([result.payload], [list[each]])[0]  # type: ignore[valid-type]
    handle = sdk.get_workflow_handle(id, run_id=run_id)
    values: list[object] = []
    while len(values) < int(result.payload.metadata[names.PAGED]):
        page = await until_a_worker_answers(
            functools.partial(handle.query, names.RESULTS, len(values), result_type=RawValue)
        )
        for outcome in unpacked(page.payload):
            try:
                values.append(value_of(outcome, hint, converter))
            except Exception as error:
                error.add_note(f"This is the result of item {len(values)}.")
                if names.RETURNS_EXCEPTIONS not in result.payload.metadata:
                    raise
                values.append(error)
    return values
