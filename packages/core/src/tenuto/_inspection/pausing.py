"""Pausing and resuming an activity."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from typing import NamedTuple

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecution, WorkflowExecutionDescription
from temporalio.service import RPCError

from tenuto._app.application import Application
from tenuto._app.queue_marks import KEEPS_NO_MARKS
from tenuto._app.rpc_errors import reaches, unless_gone
from tenuto._app.visibility import one_of
from tenuto._base.errors import TenutoError, UnknownNameError, suggest
from tenuto._base.holds import Hold
from tenuto._base.side_queues import apps_queue
from tenuto._features.jobs.names import ENDING, RUN_BATCH, activity_of, types_of
from tenuto._features.limits import holding, pauses
from tenuto._features.maps.headers import Items
from tenuto._features.maps.items import BATCH, MAP_PART
from tenuto._inspection.selection import OPEN, on_the_queues_of
from tenuto._payloads.decoding import read_headers

_MOST_LOOKED_AT = 20
_STARTED = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED


class Pause(NamedTuple):
    """The pause of one of the app's activities."""

    app: Application
    activity: str

    @classmethod
    def of(cls, app: Application, name: str) -> "Pause":
        own = [*filter(None, app.registry.activities_by_name)]
        name = activity_of(name) or name
        if name not in own:
            raise UnknownNameError(f"This app runs no activity {name!r}. {suggest(name, own)}")
        return cls(app, pauses.names_of(app, name)[0])

    async def begin(self) -> None:
        """Returns once no worker begins another attempt."""
        try:
            await holding.try_the_calls(self.app.connection.client)
            await pauses.set_paused(self.app, self.activity, is_paused=True)
        except RPCError as error:
            if error.status not in KEEPS_NO_MARKS:
                raise
            raise TenutoError(
                f"{self.activity} is not paused. That needs the server's PauseActivity, "
                f"UnpauseActivity and UpdateTaskQueueConfig, and it says: {error.message}"
            ) from None
        await asyncio.sleep(pauses.TRUSTED_SECONDS)

    async def end(self) -> bool:
        """Returns whether it was paused, once no worker holds any more calls for `release`."""
        was_paused = await pauses.is_paused(self.app, self.activity)
        if was_paused:
            await pauses.set_paused(self.app, self.activity, is_paused=False)
        await asyncio.sleep(pauses.TRUSTED_SECONDS + 1)
        return was_paused

    async def may_be_running(self) -> list[WorkflowExecution]:
        """The open runs that could have an attempt of it."""
        jobs = one_of("WorkflowType", types_of(self._names))
        others = [*filter(None, self.app.registry.workflows_by_name), MAP_PART, ENDING]
        kinds = f"({jobs} OR {one_of('WorkflowType', others)})"
        query = f"{on_the_queues_of(self.app)} AND {OPEN} AND {kinds}"
        return [run async for run in self._listed(query)]

    async def is_running_in(self, listed: WorkflowExecution) -> bool:
        run = await self._describe(listed)
        for each in run.raw_description.pending_activities if run else ():
            name = each.activity_type.name
            if name == RUN_BATCH:
                name = str(activity_of(listed.workflow_type))
            elif each.state == _STARTED and name == BATCH:
                name = await self._activity_of_batch(listed, each.activity_id)
            if each.state == _STARTED and name in self._names:
                return True
        return False

    async def _activity_of_batch(self, run: WorkflowExecution, activity_id: str) -> str:
        sdk = self.app.connection.client
        async for event in sdk.get_workflow_handle(
            run.id, run_id=run.run_id
        ).fetch_history_events():
            if (call := event.activity_task_scheduled_event_attributes).activity_id == activity_id:
                return Items.read(await read_headers(sdk, call.header.fields, [Items.KEY])).activity
        return BATCH

    async def may_be_held(self) -> list[WorkflowExecution]:
        return [run async for run in self._listed(self.query_for_held)]

    @property
    def query_for_held(self) -> str:
        """The runs, of other apps too, in which the server has paused a call of it or a batch."""
        return _held([*self._names, BATCH, RUN_BATCH])

    async def release(self, listed: WorkflowExecution) -> bool:
        """Release the calls that this pause holds in a run. Returns whether there were any."""
        sdk, run = self.app.connection.client, await self._describe(listed)
        held = [
            each
            for each in (run.raw_description.pending_activities if run else ())
            if (hold := Hold.of(each)) and hold.activity in self._names
            if apps_queue(each.activity_options.task_queue.name) in self.app.queues
        ]
        for each in held:
            await reaches(holding.release(sdk, listed.raw_info.execution, each))
        return bool(held)

    @property
    def _names(self) -> list[str]:
        return pauses.names_of(self.app, self.activity)

    def _listed(self, query: str) -> AsyncIterator[WorkflowExecution]:
        return self.app.connection.client.list_workflows(query, page_size=1000)

    async def _describe(self, run: WorkflowExecution) -> WorkflowExecutionDescription | None:
        handle = self.app.connection.client.get_workflow_handle(run.id, run_id=run.run_id)
        return await unless_gone(handle.describe())


async def forgotten_holds(app: Application, paused: Collection[str]) -> list[str]:
    """The activities that are not paused and still have held calls, as after a broken `resume`."""
    sdk, found = app.connection.client, set[str]()
    names = [name for name in app.registry.activities_by_name if name and name not in paused]
    query = f"{on_the_queues_of(app)} AND {_held([*names, BATCH, RUN_BATCH])}"
    async for listed in sdk.list_workflows(query, limit=_MOST_LOOKED_AT):
        handle = sdk.get_workflow_handle(listed.id, run_id=listed.run_id)
        if run := await unless_gone(handle.describe()):
            holds = filter(None, map(Hold.of, run.raw_description.pending_activities))
            found |= {pauses.names_of(app, hold.activity)[0] for hold in holds}
    return sorted(found - set(paused))


def _held(activities: Iterable[str]) -> str:
    """A query for the runs in which the server has paused a call of one of those."""
    marks = [f"property:activityType={name}" for name in activities]
    return f"{OPEN} AND {one_of('TemporalPauseInfo', marks)}"
