"""What a job's handle does beyond a workflow's."""

import functools
from typing import Any, Optional

from temporalio import client
from temporalio.common import RawValue

from tenuto._base.generics import Hint
from tenuto._client.waiting import until_a_worker_answers
from tenuto._features.jobs import names
from tenuto._features.maps.items import value_of
from tenuto._payloads.packing import unpacked


async def its_present_run(
    sdk: client.Client, id: str, run_id: str
) -> client.WorkflowHandle[Any, Any]:
    """A handle that stops the job of that run, and no later one with its id."""
    own = await (pinned := sdk.get_workflow_handle(id, run_id=run_id)).describe()
    first, latest = own.raw_info.first_run_id, await sdk.get_workflow_handle(id).describe()
    if latest.raw_info.first_run_id != first:
        return pinned
    return sdk.get_workflow_handle(id, first_execution_run_id=first)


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
