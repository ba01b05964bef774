"""Whether a start that may have been sent before has arrived, in any run of its id."""

from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecutionDescription

from tenuto._app.rpc_errors import unless_gone
from tenuto._app.visibility import by_id
from tenuto._features.outbox.table import Row

# The database's and the server's clocks differ by less than this.
_CLOCK_MARGIN = timedelta(hours=1)


class ListLagsError(Exception):
    """The server's list of runs doesn't have the latest yet, so it may lack others."""


class Search:
    def __init__(self, client: Client, row: Row, identity: str) -> None:
        self._client = client
        self._row = row
        self._identity = identity
        self._searched: set[str] = set()

    async def finds_it(
        self, latest: WorkflowExecutionDescription, pinned: WorkflowExecutionDescription | None
    ) -> bool:
        """Whether the request is in the pinned run or a later one. An open run may hide it."""
        written = datetime.fromtimestamp(self._row.created_ms / 1000, UTC) - _CLOCK_MARGIN
        since = pinned.start_time if pinned else written
        if pinned and await self._is_in(pinned.run_id):
            return True
        if await self._is_in_chain_of(latest):
            return True
        if latest.run_id == self._row.run_id or latest.start_time < since:
            return False
        if pinned and pinned.raw_info.first_run_id == latest.raw_info.first_run_id:
            return False
        # The list may not have heard yet that a run has closed.
        recent = f"CloseTime >= '{since.isoformat()}' OR ExecutionStatus = 'Running'"
        is_listed = False
        async for run in self._client.list_workflows(
            f"{by_id(latest.id)} AND ({recent} OR RunId = '{latest.run_id}')"
        ):
            is_listed |= run.run_id == latest.run_id
            if run.id == latest.id and await self._is_in(run.run_id):
                return True
        if not is_listed:
            raise ListLagsError("The server's list of runs lags behind.")
        return False

    async def _is_in_chain_of(self, latest: WorkflowExecutionDescription) -> bool:
        """Each run names the one that it continues, so this needs no list."""
        if self._row.kind == "start":
            return await self._is_in(latest.raw_info.first_run_id or latest.run_id)
        run_id = latest.run_id
        while run_id and run_id not in self._searched:
            is_in, run_id = await self._read(run_id)
            if is_in:
                return True
        return False

    async def _is_in(self, run_id: str) -> bool:
        return run_id not in self._searched and (await self._read(run_id))[0]

    async def _read(self, run_id: str) -> tuple[bool, str]:
        """Whether the run has it, and the run that this one continues."""
        self._searched.add(run_id)
        return await unless_gone(self._read_history(run_id)) or (False, "")

    async def _read_history(self, run_id: str) -> tuple[bool, str]:
        handle = self._client.get_workflow_handle(self._row.workflow_id, run_id=run_id)
        is_start, previous = self._row.kind == "start", ""
        async for event in handle.fetch_history_events(page_size=1 if is_start else None):
            started = event.workflow_execution_started_event_attributes
            signaled = event.workflow_execution_signaled_event_attributes
            previous = previous or started.continued_execution_run_id
            if self._identity in (started.identity, signaled.identity):
                return True, previous
            if is_start:
                break
        return False, previous
