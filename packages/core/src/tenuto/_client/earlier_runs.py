"""Finding the run that has a request, by the identity that its history keeps."""

from datetime import datetime, timedelta
from typing import Any

from temporalio.client import Client, WorkflowExecutionDescription

from tenuto._app.rpc_errors import unless_gone
from tenuto._app.visibility import by_id

# The sender's and the server's clocks differ by less than this.
_CLOCK_MARGIN = timedelta(hours=1)


class ListLagsError(Exception):
    """The server's list of runs doesn't have the latest yet, so it may lack others."""


class Search:
    """A search for a start, or for a signal-with-start, among the runs of its id."""

    def __init__(self, client: Client, request: Any, made_at: datetime) -> None:
        self._client = client
        self._id, self._identity = request.workflow_id, request.identity
        self._is_a_start = not hasattr(request, "signal_name")
        self._since = made_at - _CLOCK_MARGIN
        self._searched: set[str] = set()

    async def run_with_it(
        self,
        latest: WorkflowExecutionDescription,
        pinned: WorkflowExecutionDescription | None = None,
    ) -> str | None:
        """Look in the pinned run and the later ones. An open run may hide a signal for a while."""
        since = pinned.start_time if pinned else self._since
        if pinned and await self._is_in(pinned.run_id):
            return pinned.run_id
        if found := await self._in_the_chain_of(latest):
            return found
        is_all_read = pinned and pinned.raw_info.first_run_id == latest.raw_info.first_run_id
        if is_all_read or latest.start_time < since:
            return None
        # The list may not have heard yet that a run has closed.
        recent = f"CloseTime >= '{since.isoformat()}' OR ExecutionStatus = 'Running'"
        is_listed = False
        async for run in self._client.list_workflows(
            f"{by_id(latest.id)} AND ({recent} OR RunId = '{latest.run_id}')"
        ):
            is_listed |= run.run_id == latest.run_id
            if run.id == latest.id and await self._is_in(run.run_id):
                return run.run_id
        if not is_listed:
            raise ListLagsError("The server's list of runs lags behind.")
        return None

    async def _in_the_chain_of(self, latest: WorkflowExecutionDescription) -> str | None:
        """Each run names the one that it continues, so this needs no list."""
        if self._is_a_start:
            first = latest.raw_info.first_run_id or latest.run_id
            return first if await self._is_in(first) else None
        run_id = latest.run_id
        while run_id and run_id not in self._searched:
            is_in, previous = await self._read(run_id)
            if is_in:
                return run_id
            run_id = previous
        return None

    async def _is_in(self, run_id: str) -> bool:
        return run_id not in self._searched and (await self._read(run_id))[0]

    async def _read(self, run_id: str) -> tuple[bool, str]:
        """Whether the run has the request, and the run that this one continues."""
        self._searched.add(run_id)
        return await unless_gone(self._read_history(run_id)) or (False, "")

    async def _read_history(self, run_id: str) -> tuple[bool, str]:
        handle, previous = self._client.get_workflow_handle(self._id, run_id=run_id), ""
        async for event in handle.fetch_history_events(page_size=1 if self._is_a_start else None):
            started = event.workflow_execution_started_event_attributes
            signaled = event.workflow_execution_signaled_event_attributes
            previous = previous or started.continued_execution_run_id
            if self._identity in (started.identity, signaled.identity):
                return True, previous
            if self._is_a_start:
                break
        return False, previous
